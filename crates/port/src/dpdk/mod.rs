//! The DPDK back end, which needs the feature `dpdk`.
//!
//! A received mbuf is lent to the pool as a frame, and is sent as it is: no byte is copied between
//! two such ports. A frame that ends any other way leaves its mbuf with the pool, and a later
//! `receive` frees it. So all of a process's DPDK ports should serve one pool.

#[cfg(feature = "dpdk")]
mod environment;
#[cfg(feature = "dpdk")]
mod port;
#[cfg(feature = "dpdk")]
mod shim;

use std::sync::Arc;

use crate::{Error, Port};

/// How to start DPDK. A process does that once, when it opens its first device.
#[derive(Clone, Debug, Default)]
pub struct DpdkOptions {
    /// Every device that will be opened: a PCI address or a virtual device's name, and then any
    /// arguments. Beside the driver's own, there are `rxq` and `mtu`.
    pub devices: Vec<String>,
    /// More arguments for DPDK's environment.
    pub eal: Vec<String>,
    /// How many queues a card should spread flows over.
    pub queues: usize,
}

impl DpdkOptions {
    /// Opens one of [`devices`](Self::devices), promiscuous and with all its receive queues.
    /// The port has no descriptor to block on.
    pub fn open(&self, device: &str) -> Result<Arc<dyn Port>, Error> {
        #[cfg(feature = "dpdk")]
        let port = port::DpdkPort::open(device, self).map(|port| Arc::new(port) as _);
        #[cfg(not(feature = "dpdk"))]
        let port = Err(std::io::Error::other(
            "this program was built without DPDK: build it with `--features dpdk`",
        ));
        port.map_err(Error::of(&format!("dpdk:{device}"), "start the device"))
    }
}

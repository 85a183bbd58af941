//! Opening a port of any kind.

use std::sync::Arc;

use fairwire_config::Endpoint;
use fairwire_port::{
    DpdkOptions, Error, Interface, MemifOptions, MemifPort, PacketOptions, PacketPort, Port,
    TapPort, UdpPort,
};

/// Opens a process's ports one by one. It knows them all, since DPDK starts with all its devices.
pub struct Opener {
    options: PacketOptions,
    dpdk: DpdkOptions,
}

impl Opener {
    /// `eal` is for DPDK, and `options` for each kind of port that has a use for them.
    pub fn new(all: &[Endpoint], eal: &[String], options: PacketOptions) -> Self {
        let devices = all.iter().filter_map(|endpoint| match endpoint {
            Endpoint::Dpdk(device) => Some(device.clone()),
            _ => None,
        });
        let dpdk = DpdkOptions {
            devices: devices.collect(),
            eal: eal.to_vec(),
            queues: options.queues,
        };
        Self { options, dpdk }
    }

    /// Opens one of them, in the calling thread's network namespace. An interface gets AF_PACKET.
    pub fn open(&self, endpoint: &Endpoint) -> Result<Arc<dyn Port>, Error> {
        Ok(match endpoint {
            Endpoint::Interface(name) => Arc::new(PacketPort::open_with(
                &Interface::find(name)?,
                self.options,
            )?),
            Endpoint::Udp { local, remote } => {
                Arc::new(UdpPort::open(*local, *remote, self.options.send_buffer)?)
            }
            Endpoint::Tap(name) => Arc::new(TapPort::open(name)?),
            Endpoint::Memif(memif) => Arc::new(MemifPort::open(MemifOptions {
                path: memif.path.clone(),
                is_client: memif.is_client,
                id: memif.id,
                queues: memif.queues,
            })?),
            Endpoint::Dpdk(device) => self.dpdk.open(device)?,
        })
    }
}

//! Network ports behind one batch trait.
//!
//! Frames come in by [`Port::receive`], in buffers of the caller's pool, and leave by
//! [`Port::send`]. A forwarder is those two calls in a loop:
//!
//! ```
//! use fairwire_buffer::{Capacity, Pool};
//! use fairwire_port::{MemoryPort, Port};
//!
//! let mut cache = Pool::new(Capacity { frames: 1024, bytes: 1 << 20 })?.cache();
//! let (near, far) = MemoryPort::pair(1, 256)?;
//! let mut frames = vec![cache.copy(b"a frame").unwrap()];
//! near.send(0, &mut cache, &mut frames)?;
//! assert_eq!(far.receive(0, &mut cache, &mut frames, 32)?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bell;
mod bpf;
mod bridge;
pub mod capture;
mod dpdk;
mod egress;
mod error;
mod exclusive;
mod finisher;
mod firewall;
mod heartbeat;
mod interface;
pub mod loadable;
mod memif;
mod memory;
mod netlink;
mod packet;
mod port;
mod qdisc;
mod settings;
mod sys;
mod tap;
mod udp;
pub mod veth;
mod xdp;

pub use bpf::Attachment;
pub use bridge::{Bridge, BridgePort};
pub use dpdk::DpdkOptions;
pub use egress::{EgressOptions, EgressPort};
pub use error::Error;
pub use finisher::segments;
pub use heartbeat::Heartbeat;
pub use interface::Interface;
pub use memif::{MemifOptions, MemifPort};
pub use memory::MemoryPort;
pub use packet::{PacketOptions, PacketPort};
pub use port::{Losses, Port};
pub use tap::TapPort;
pub use udp::UdpPort;
pub use xdp::XdpPort;

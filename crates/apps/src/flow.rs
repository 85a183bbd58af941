//! The five fields that name a flow.

use std::net::{IpAddr, SocketAddr};

use fairwire_packet::Summary;

/// One direction of a conversation. The ports are zero where the protocol has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Flow {
    /// The IP protocol.
    pub protocol: u8,
    /// The source address and port.
    pub src: (IpAddr, u16),
    /// The destination address and port.
    pub dst: (IpAddr, u16),
}

impl Flow {
    /// The flow of `protocol` from `src` to `dst`.
    pub fn new(protocol: u8, src: SocketAddr, dst: SocketAddr) -> Self {
        let end = |end: SocketAddr| (end.ip(), end.port());
        Self {
            protocol,
            src: end(src),
            dst: end(dst),
        }
    }

    /// The flow of a frame, if it is IP.
    #[inline]
    pub fn of(summary: &Summary) -> Option<Self> {
        let (src_port, dst_port) = summary.ports().unwrap_or_default();
        Some(Self {
            protocol: summary.protocol()?,
            src: (summary.src()?, src_port),
            dst: (summary.dst()?, dst_port),
        })
    }
}

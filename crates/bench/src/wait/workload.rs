//! The frames that are offered, and the applications that they are offered to.

use std::net::{Ipv4Addr, SocketAddr};

use fairwire_apps::esp::{Association, Gateway, Suite};
use fairwire_apps::{App, Flow, Forwarder, Hop, Monitor, Route};
use fairwire_packet::{Prefix, build, protocol};

use crate::Error;

/// A 64-byte frame, without its checksum.
pub const FRAME: usize = 60;
/// Where a frame's time of sending goes: the end of its payload.
pub const STAMP: usize = FRAME - 8;
/// How many flows there are, each with a route of its own.
const FLOWS: u32 = 1024;
const HOP: Hop = Hop {
    port: 1,
    src: [2, 0, 0, 0, 0, 3],
    dst: [2, 0, 0, 0, 0, 4],
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Application {
    /// The layer-3 forwarder, by longest prefix
    Forwarder,
    /// The layer-3 forwarder, by exact match
    Exact,
    /// The ESP gateway, with AES-128-CBC and HMAC-SHA-256
    EspCbc,
    /// The ESP gateway, with AES-128-GCM
    EspGcm,
    /// The flow monitor
    Monitor,
}

impl Application {
    /// The application, which reads port 0 and writes port 1.
    pub fn build(self) -> Result<Box<dyn App>, Error> {
        let gateway = |suite: Suite| {
            let association = |spi| Association::new(spi, suite, &vec![spi as u8; suite.key_len()]);
            Ok::<_, Error>(Box::new(Gateway {
                local: Ipv4Addr::new(192, 0, 2, 1),
                remote: Ipv4Addr::new(192, 0, 2, 2),
                outbound: association(257)?,
                inbound: association(258)?,
            }))
        };
        let exact = |(src, dst)| (Route::Exact(Flow::new(protocol::UDP, src, dst)), HOP);
        Ok(match self {
            Self::Forwarder => Box::new(Forwarder::new(
                prefixes().map(|prefix| (Route::Prefix(prefix), HOP)),
            )),
            Self::Exact => Box::new(Forwarder::new(flows().map(exact))),
            Self::EspCbc => gateway(Suite::Cbc)?,
            Self::EspGcm => gateway(Suite::Gcm)?,
            Self::Monitor => Box::new(Monitor::new(4 * FLOWS as usize)),
        })
    }
}

/// Flows between the two networks that RFC 2544 sets aside for benchmarks, in no order.
fn flows() -> impl Iterator<Item = (SocketAddr, SocketAddr)> {
    (0..FLOWS).map(|flow| {
        let host = flow * 389 % FLOWS * (65_536 / FLOWS) + 1;
        let end = |network: u32| (Ipv4Addr::from_bits(network + host), 4000).into();
        (end(0xc612_0000), end(0xc613_0000))
    })
}

/// A prefix over each flow's destination, of three lengths, so that they nest.
pub fn prefixes() -> impl Iterator<Item = Prefix> {
    let lengths = [20, 24, 28].into_iter().cycle();
    flows()
        .zip(lengths)
        .filter_map(|((_, dst), length)| Prefix::new(dst.ip(), length))
}

/// A frame of each flow.
pub fn frames() -> Vec<[u8; FRAME]> {
    let frame = |(src, dst)| {
        let mut frame = [0; FRAME];
        frame.copy_from_slice(&build::Frame::udp(src, dst).len(FRAME).build());
        // The stamp would spoil a UDP checksum, so there is none.
        frame[40..42].fill(0);
        frame
    };
    flows().map(frame).collect()
}

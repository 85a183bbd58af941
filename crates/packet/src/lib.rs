//! Frames in, classes out.
//!
//! 1. A [`Parser`] reads a frame once into a [`Summary`], through VLAN tags, MPLS, PPPoE and IPv6
//!    extension headers.
//! 2. A [`Classifier`], compiled from a [`Ruleset`], gives the summary's class, and a
//!    [`FlowHasher`] its flow.
//! 3. [`Segments`] cuts an offloaded frame into pieces, and [`checksum::finish`] completes one
//!    whose sender left the checksum to the card.
//! 4. [`mark_congestion`] sets ECN on the way out.
//!
//! Any bytes are a valid frame: what cannot be read is absent from the summary.
//!
//! ```
//! use fairwire_packet::{Framing, Summary, build::Frame};
//!
//! let frame = Frame::udp("10.0.0.1:5060".parse()?, "10.0.0.2:53".parse()?).vlan(7).build();
//! let summary = Summary::parse(&frame, Framing::Ethernet);
//! assert_eq!((summary.vlan(), summary.ports()), (Some(7), Some((5060, 53))));
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod app;
pub mod build;
pub mod checksum;
mod classify;
mod datagram;
mod ecn;
mod flow;
mod fragments;
mod parse;
mod segments;
mod summary;
mod tunnel;
mod wire;

pub use app::App;
pub use classify::{
    Branch, Classifier, Crowded, Direction, Flaw, Host, HostPattern, Label, MAX_RULES, MAX_TESTS,
    Mark, Ports, Prefix, Rule, RuleList, Ruleset, Vlan,
};
pub use datagram::Fragment;
pub use ecn::mark_congestion;
pub use flow::FlowHasher;
pub use fragments::Parser;
pub use parse::Framing;
pub use segments::{Checksum, Segments};
pub use summary::Summary;
pub use wire::protocol;

//! The three applications of the Metronome paper, for any [`Port`](fairwire_port::Port).
//!
//! A [`Relay`] receives a burst from each port, hands it to an [`App`], and sends what comes back.
//! It is a [`Queue`](fairwire_metronome::Queue), so a runner decides when it is polled.
//!
//! - [`Forwarder`] routes by longest prefix and by exact match.
//! - [`esp::Gateway`] is one end of an IPsec tunnel.
//! - [`Monitor`] counts each flow's packets and bytes.
//!
//! `examples/` runs each on real interfaces, and `fairwire bench wait` measures them.
#![forbid(unsafe_code)]

pub mod esp;
mod flow;
mod forwarder;
mod monitor;
mod relay;
mod trie;

pub use flow::Flow;
pub use forwarder::{Forwarder, Hop, Route};
pub use monitor::{FlowCounts, Monitor};
pub use relay::{App, Exits, Relay};

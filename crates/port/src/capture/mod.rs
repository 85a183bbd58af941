//! Capture files: pcap and pcapng in, nanosecond pcap out, as streams.
//!
//! A [`Reader`] yields each packet as a [`Record`] in its own link type. A record can be turned
//! into the Ethernet frame that would carry the same packet, which is all that the rest of the
//! pipeline knows, and a [`Writer`] puts the original link header back.

mod error;
mod pcapng;
mod reader;
mod record;
mod writer;

pub use error::{Error, Fault};
pub use reader::{Reader, sole_link_type};
pub use record::{LinkHeader, LinkType, MAX_PACKET, Record};
pub use writer::Writer;

#[cfg(test)]
mod tests;

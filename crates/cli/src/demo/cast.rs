//! Who sends what in the demo, and the two configurations that shape it.

use std::fmt::Write;
use std::time::Duration;

use fairwire_config::Config;

use super::network::INTERFACES;

pub const LINK_BPS: u64 = 100_000_000;
/// The UDP flood's rate, which pays no heed to loss.
pub const FLOOD_BPS: u64 = LINK_BPS * 3 / 2;
/// What a full frame takes on the wire, and the payload that UDP and TCP put in it.
pub const FULL_FRAME: u64 = 1538;
pub const UDP_PAYLOAD: usize = 1472;
pub const TCP_PAYLOAD: usize = 1448;

/// The light flow is like a phone call: a small datagram at a steady pace.
pub const LIGHT_PORT: u16 = 5060;
pub const LIGHT_PAYLOAD: usize = 160;
pub const LIGHT_INTERVAL: Duration = Duration::from_millis(5);

/// The length of a Linux interface's FIFO, in packets.
pub const FIFO_LIMIT: u32 = 1000;

/// A class that wants more than the link can give it.
pub struct Bulk {
    pub name: &'static str,
    pub weight: u32,
    pub port: u16,
    /// The number of TCP transfers; none makes it the UDP flood.
    pub transfers: usize,
}

pub const BULK: [Bulk; 3] = [
    Bulk {
        name: "gold",
        weight: 6,
        port: 5001,
        transfers: 2,
    },
    Bulk {
        name: "silver",
        weight: 3,
        port: 5002,
        transfers: 4,
    },
    Bulk {
        name: "flood",
        weight: 1,
        port: 5003,
        transfers: 0,
    },
];

/// A class for each kind of traffic, and every other setting at its default.
pub fn fair() -> anyhow::Result<Config> {
    let mut text = link();
    let bulk = BULK.iter().map(|bulk| (bulk.name, bulk.weight, bulk.port));
    for (name, weight, port) in bulk.chain([("light", 1, LIGHT_PORT)]) {
        writeln!(text, "[[class]]\nname = \"{name}\"\nweight = {weight}")?;
        writeln!(text, "match = [{{ port = {port} }}]")?;
    }
    Ok(Config::parse(&text)?)
}

/// The same link with one queue for everyone.
pub fn fifo() -> anyhow::Result<Config> {
    let text = format!("{}queue = \"fifo\"\nlimit = {FIFO_LIMIT}", link());
    Ok(Config::parse(&text)?)
}

fn link() -> String {
    format!("[link]\nbetween = {INTERFACES:?}\nrate = \"{LINK_BPS}bit\"\n")
}

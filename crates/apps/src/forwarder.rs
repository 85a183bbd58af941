//! A layer-3 forwarder for IPv4 and IPv6.

use std::collections::HashMap;
use std::mem;
use std::net::IpAddr;

use fairwire_buffer::{Frame, prefetched};
use fairwire_packet::{Framing, Prefix, Summary, checksum};
use foldhash::fast::RandomState;

use crate::trie::Trie;
use crate::{App, Exits, Flow};

const ETHERNET: usize = 14;
/// The number of no port: a frame sent there is dropped.
const NOWHERE: usize = usize::MAX;

/// Which packets take a hop.
#[derive(Clone, Copy, Debug)]
pub enum Route {
    /// Those to these addresses, unless a longer prefix or an exact match claims them.
    Prefix(Prefix),
    /// Those of one flow.
    Exact(Flow),
}

/// Where a packet goes next.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    /// The number of the port.
    pub port: usize,
    /// The port's own MAC address.
    pub src: [u8; 6],
    /// The neighbour's MAC address.
    pub dst: [u8; 6],
}

/// Sends each packet to the hop of its best route, one hop older.
///
/// It drops a packet that has no route, no hops left, a broken header or a VLAN tag, and sends no
/// ICMP.
#[derive(Clone)]
pub struct Forwarder {
    /// These three give an index of `hops`, which is past the end where there is no route.
    v4: Trie,
    v6: Trie,
    flows: HashMap<Flow, u32, RandomState>,
    hops: Vec<Hop>,
    /// Room for the port of each frame of a burst.
    ports: Vec<usize>,
}

impl Forwarder {
    /// A forwarder with a fixed table. Of equal routes the first wins.
    pub fn new(table: impl IntoIterator<Item = (Route, Hop)>) -> Self {
        let (routes, hops): (Vec<_>, Vec<_>) = table.into_iter().unzip();
        let (mut v4, mut v6, mut flows) = (Vec::new(), Vec::new(), HashMap::default());
        for (route, hop) in routes.into_iter().zip(0..) {
            match route {
                Route::Prefix(prefix) => match prefix.network() {
                    IpAddr::V4(network) => v4.push((network.octets(), prefix.length(), hop)),
                    IpAddr::V6(network) => v6.push((network.octets(), prefix.length(), hop)),
                },
                Route::Exact(flow) => _ = flows.entry(flow).or_insert(hop),
            }
        }
        let none = hops.len() as u32;
        Self {
            v4: Trie::new(v4, none),
            v6: Trie::new(v6, none),
            flows,
            hops,
            ports: Vec::new(),
        }
    }

    /// The index of a frame's hop.
    #[inline]
    fn find(&self, frame: &[u8]) -> Option<u32> {
        if !self.flows.is_empty()
            && let Some(hop) = self.exact(frame)
        {
            return Some(hop);
        }
        match *frame.get(ETHERNET - 2..)? {
            [8, 0, ref packet @ ..] => {
                Some(self.v4.find::<4>(packet.first_chunk::<20>()?.last_chunk()?))
            }
            [0x86, 0xdd, ref packet @ ..] => Some(
                self.v6
                    .find::<16>(packet.first_chunk::<40>()?.last_chunk()?),
            ),
            _ => None,
        }
    }

    /// Readies a frame for its hop, and gives the port.
    #[inline]
    fn rewrite(&self, frame: &mut [u8], hop: u32) -> Option<usize> {
        let hop = self.hops.get(hop as usize)?;
        let (ethernet, packet) = frame.split_first_chunk_mut::<ETHERNET>()?;
        match ([ethernet[12], ethernet[13]], *packet.first()?) {
            ([8, 0], 0x45..=0x4f) => age_v4(packet)?,
            ([0x86, 0xdd], 0x60..=0x6f) => *packet.get_mut(7).filter(|hops| **hops > 1)? -= 1,
            _ => return None,
        }
        ethernet[..6].copy_from_slice(&hop.dst);
        ethernet[6..12].copy_from_slice(&hop.src);
        Some(hop.port)
    }

    fn exact(&self, frame: &[u8]) -> Option<u32> {
        self.flows
            .get(&Flow::of(&Summary::parse(frame, Framing::Ethernet))?)
            .copied()
    }
}

impl App for Forwarder {
    fn handle(&mut self, _: u64, _: usize, frames: &mut Vec<Frame>, exits: &mut Exits) {
        let mut ports = mem::take(&mut self.ports);
        let route = |frame: &mut [u8]| self.rewrite(frame, self.find(frame)?);
        ports.extend(prefetched(frames).map(|frame| route(frame).unwrap_or(NOWHERE)));
        let mut frames = frames.drain(..);
        for run in ports.chunk_by(PartialEq::eq) {
            exits.send_all(run[0], frames.by_ref().take(run.len()));
        }
        ports.clear();
        self.ports = ports;
    }
}

/// Takes one from the time to live, or gives `None` if the packet must go no
/// further (RFC 1812, 5.2.2 and 5.3.1).
#[inline]
fn age_v4(packet: &mut [u8]) -> Option<()> {
    let sum = match packet[0] & 0xf {
        // With its length known, the usual header is summed without a loop.
        5 => checksum::of(packet.first_chunk::<20>()?),
        words => checksum::of(packet.get(..4 * usize::from(words))?),
    };
    let header = packet
        .first_chunk_mut::<20>()
        .filter(|header| sum == 0 && header[8] > 1)?;
    let word = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let sum = checksum::update(word(10), word(8), word(8) - 0x100);
    header[8] -= 1;
    header[10..12].copy_from_slice(&sum.to_be_bytes());
    Some(())
}

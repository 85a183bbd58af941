//! A layer-3 forwarder for IPv4 and IPv6.

use fairwire_buffer::Frame;
use fairwire_packet::{Branch, Classifier, Framing, Ports, Prefix, Rule, Ruleset, Summary};
use fairwire_packet::{checksum, protocol};

use crate::{App, BURST, Exits, Flow};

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
/// It drops a packet that has no route, no hops left or a broken header, and sends no ICMP.
#[derive(Clone)]
pub struct Forwarder {
    /// Gives an index of `hops`, which is past the end if there is no route.
    routes: Classifier,
    hops: Vec<Hop>,
    summaries: Vec<Summary>,
}

impl Forwarder {
    /// A forwarder with a fixed table.
    pub fn new(table: impl IntoIterator<Item = (Route, Hop)>) -> Self {
        let mut table: Vec<_> = table.into_iter().collect();
        // A flow and a host route have prefixes of one length, and then the earlier rule wins.
        table.sort_by_key(|(route, _)| matches!(route, Route::Prefix(_)));
        let indexes = 0..table.len() as u32;
        let ruleset = Ruleset {
            default: indexes.end,
            classes: indexes
                .clone()
                .map(|leaf| Branch { parent: None, leaf })
                .collect(),
            rules: indexes
                .zip(table.iter().map(|(route, _)| rule(route)))
                .collect(),
        };
        let [routes, _] = ruleset.compile();
        Self {
            routes,
            hops: table.iter().map(|&(_, hop)| hop).collect(),
            summaries: Vec::with_capacity(BURST),
        }
    }
}

impl App for Forwarder {
    fn handle(&mut self, _: u64, _: usize, frames: &mut Vec<Frame>, exits: &mut Exits) {
        self.summaries.clear();
        (self.summaries).extend(
            frames
                .iter()
                .map(|frame| Summary::parse(frame, Framing::Ethernet)),
        );
        let mut routes = [0; BURST];
        self.routes.classify_batch(&self.summaries, &mut routes);
        for ((mut frame, summary), route) in frames.drain(..).zip(&self.summaries).zip(routes) {
            match self.hops.get(route as usize).zip(summary.network_offset()) {
                Some((hop, network)) if age(&mut frame[network..]).is_some() => {
                    frame[..6].copy_from_slice(&hop.dst);
                    frame[6..12].copy_from_slice(&hop.src);
                    exits.send(hop.port, frame);
                }
                _ => exits.discard(frame),
            }
        }
    }
}

fn rule(route: &Route) -> Rule {
    match *route {
        Route::Prefix(prefix) => Rule {
            dst: Some(prefix),
            ..Rule::default()
        },
        Route::Exact(flow) => {
            let only = |port| Ports::new(port, port).filter(|_| protocol::has_ports(flow.protocol));
            Rule {
                protocol: Some(flow.protocol),
                src: Some(flow.src.0.into()),
                dst: Some(flow.dst.0.into()),
                src_port: only(flow.src.1),
                dst_port: only(flow.dst.1),
                ..Rule::default()
            }
        }
    }
}

/// Takes one from an IP packet's hop limit. `None` if it must go no further (RFC 1812, 5.2.2).
#[inline]
fn age(packet: &mut [u8]) -> Option<()> {
    if packet.first()? >> 4 == 6 {
        *packet.get_mut(7).filter(|hops| **hops > 1)? -= 1;
        return Some(());
    }
    let header_len = usize::from(packet[0] & 0xf) * 4;
    if checksum::of(packet.get(..header_len)?) != 0 {
        return None;
    }
    let header = packet
        .first_chunk_mut::<12>()
        .filter(|header| header[8] > 1)?;
    let word = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
    let sum = checksum::update(word(10), word(8), word(8) - 0x100);
    header[8] -= 1;
    header[10..].copy_from_slice(&sum.to_be_bytes());
    Some(())
}

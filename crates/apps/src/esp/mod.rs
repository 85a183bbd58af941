//! One end of an IPsec tunnel: ESP (RFC 4303) over IPv4, with keys set by hand.
//!
//! The gateway is a bump in the wire. It keeps each frame's MAC addresses, and lets ARP through in
//! the clear. Every other frame crosses encrypted and authenticated, or not at all.

mod association;
mod cipher;
mod window;

use std::hint::black_box;
use std::net::Ipv4Addr;

use fairwire_buffer::{Cache, Frame, prefetched};
use fairwire_packet::{Checksum, checksum};

use crate::{App, Exits};
pub use association::Association;
pub use cipher::{Error, Suite};

/// The number of the port whose frames are in the clear.
pub const INSIDE: usize = 0;
/// The number of the port that faces the other gateway.
pub const OUTSIDE: usize = 1;

const ETHERNET: usize = 14;
/// Where ESP starts: after Ethernet and an IPv4 header with no options.
const ESP: usize = ETHERNET + 20;
const ARP: [u8; 2] = [8, 6];
const PROTOCOL_ESP: u8 = 50;
/// What the tunnel carries: each EtherType, with its number as ESP's next header.
const CARRIED: [([u8; 2], u8); 2] = [([8, 0], 4), ([0x86, 0xdd], 41)];

/// Encrypts what arrives [`INSIDE`], and decrypts what arrives [`OUTSIDE`].
pub struct Gateway {
    /// This end's address in the outer header.
    pub local: Ipv4Addr,
    /// The other end's.
    pub remote: Ipv4Addr,
    /// Protects what is sent.
    pub outbound: Association,
    /// Checks what is received.
    pub inbound: Association,
}

impl App for Gateway {
    fn handle(&mut self, _: u64, port: usize, frames: &mut Vec<Frame>, exits: &mut Exits) {
        // Reading each frame once now lets the cache misses overlap.
        prefetched(frames).for_each(|frame| _ = black_box(frame.first().copied()));
        for mut frame in frames.drain(..) {
            if frame.get(12..ETHERNET) == Some(&ARP) {
                exits.send(if port == INSIDE { OUTSIDE } else { INSIDE }, frame);
                continue;
            }
            let done = match port {
                INSIDE => self.send_out(&mut frame, exits),
                _ => (self.decapsulate(&mut frame, &mut exits.cache))
                    .map(|plain| exits.send(INSIDE, plain)),
            };
            match done {
                Some(()) => exits.cache.free(frame),
                None => exits.discard(frame),
            }
        }
    }
}

impl Gateway {
    /// Does the work that the sender left to its card, which encryption would hide, and sends.
    fn send_out(&mut self, frame: &mut Frame, exits: &mut Exits) -> Option<()> {
        let offload = frame.offload();
        if offload.segmentation.is_none() {
            if let Some(sum) = offload.checksum {
                checksum::finish(frame, sum.start.into(), sum.offset.into()).then_some(())?;
            }
            return self.encapsulate(frame, exits);
        }
        let segments = fairwire_port::segments(frame)?;
        let mut piece = exits.cache.alloc(segments.piece_len(0, 1) as usize)?;
        let sent = (0..segments.count()).try_for_each(|index| {
            let len = segments.write_piece(frame, index, 1, Checksum::Complete, &mut piece);
            self.encapsulate(&piece[..len], exits)
        });
        exits.cache.free(piece);
        sent
    }

    fn encapsulate(&mut self, frame: &[u8], exits: &mut Exits) -> Option<()> {
        let (ethernet, packet) = frame.split_at_checked(ETHERNET)?;
        let (_, next) = CARRIED
            .into_iter()
            .find(|(kind, _)| ethernet[12..] == *kind)?;
        // The stated length leaves out Ethernet's padding.
        let (traffic_class, len) = match *packet {
            [0x45..=0x4f, class, high, low, ..] => {
                (class, usize::from(u16::from_be_bytes([high, low])))
            }
            [first @ 0x60..=0x6f, second, _, _, high, low, ..] => (
                first << 4 | second >> 4,
                40 + usize::from(u16::from_be_bytes([high, low])),
            ),
            _ => return None,
        };
        let packet = packet.get(..len)?;
        let len = ESP + self.outbound.sealed_len(len);
        let [high, low] = u16::try_from(len - ETHERNET).ok()?.to_be_bytes();
        let mut sealed = exits.cache.alloc(len)?;
        self.outbound.seal(packet, next, &mut sealed[ESP..])?;
        sealed[..12].copy_from_slice(&ethernet[..12]);
        sealed[12..ETHERNET].copy_from_slice(&CARRIED[0].0);
        let outer = &mut sealed[ETHERNET..ESP];
        // DSCP is copied and ECN is not: RFC 6040's compatibility mode. Fragmenting is forbidden.
        let dscp = traffic_class & !3;
        outer[..10].copy_from_slice(&[0x45, dscp, high, low, 0, 0, 0x40, 0, 64, PROTOCOL_ESP]);
        outer[12..16].copy_from_slice(&self.local.octets());
        outer[16..].copy_from_slice(&self.remote.octets());
        checksum::seal_ipv4(outer);
        exits.send(OUTSIDE, sealed);
        Some(())
    }

    fn decapsulate(&mut self, frame: &mut [u8], cache: &mut Cache) -> Option<Frame> {
        let (headers, rest) = frame.split_first_chunk_mut::<ESP>()?;
        let (ethernet, outer) = headers.split_at(ETHERNET);
        let is_ours = ethernet[12..] == CARRIED[0].0
            && (outer[0], outer[9]) == (0x45, PROTOCOL_ESP)
            && outer[16..] == self.local.octets();
        let len = usize::from(u16::from_be_bytes([outer[2], outer[3]])).checked_sub(outer.len())?;
        let (packet, next) = self
            .inbound
            .open(rest.get_mut(..len).filter(|_| is_ours)?)?;
        let (kind, _) = CARRIED.into_iter().find(|&(_, carried)| carried == next)?;
        let mut plain = cache.alloc(ETHERNET + packet.len())?;
        plain[..12].copy_from_slice(&ethernet[..12]);
        plain[12..ETHERNET].copy_from_slice(&kind);
        plain[ETHERNET..].copy_from_slice(packet);
        Some(plain)
    }
}

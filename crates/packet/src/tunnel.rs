//! An IP packet inside a tunnel, whose sender left work to the card.

use crate::checksum::{self, IN_UDP};
use crate::parse::{Framing, ipv4_header_len};
use crate::segments::mend_network;
use crate::summary::{Summary, flag};
use crate::wire::{IPV4_HEADER, IPV6_HEADER, be16, length_field, protocol, put16};

/// The most that may stand between the outer IP header and the inner: Geneve with all its options,
/// and a tagged Ethernet header.
const LONGEST_GAP: usize = 8 + 260 + 22;

const GRE_HAS_CHECKSUM: u8 = 0x80;
const IN_GRE: usize = 4;

/// The headers around the inner packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tunnel {
    network: usize,
    transport: usize,
    protocol: u8,
    pppoe: bool,
    /// Where the inner IP header starts.
    pub inner: usize,
}

impl Tunnel {
    /// The tunnel in a frame, and the summary of the packet at [`inner`](Self::inner).
    ///
    /// A UDP tunnel may use any port, so the inner header is known by its length field, which
    /// reaches exactly to the end of the frame.
    pub fn find(frame: &[u8], outer: &Summary) -> Option<(Self, Summary)> {
        let (network, transport) = (outer.network_offset()?, outer.transport_offset()?);
        let protocol = outer.protocol().filter(|_| !outer.has(flag::FRAGMENT))?;
        let gaps = match protocol {
            protocol::IPV4 | protocol::IPV6 => 0..=0,
            protocol::GRE | protocol::UDP => 4..=LONGEST_GAP,
            _ => return None,
        };
        let starts = gaps.step_by(2).map(|gap| transport + gap);
        let inner = (starts.take_while(|start| start + IPV4_HEADER <= frame.len()))
            .find(|&start| is_whole_packet(&frame[start..]))?;
        let pppoe = outer.has(flag::PPPOE);
        let tunnel = Self {
            network,
            transport,
            protocol,
            pppoe,
            inner,
        };
        Some((tunnel, Summary::parse(&frame[inner..], Framing::Ip)))
    }

    /// Whether an outer checksum vouches for the frame as it stands.
    pub fn is_sealed(&self, frame: &[u8]) -> bool {
        self.checksum(frame).is_some_and(|(_, pseudo_header)| {
            checksum::verifies(&frame[self.transport..], pseudo_header)
        })
    }

    /// Mends the outer headers of segment number `index`, once its inner packet is complete.
    pub fn seal(&self, piece: &mut [u8], index: u32) {
        mend_network(piece, self.network, self.pppoe, index);
        if self.protocol == protocol::UDP {
            put16(
                piece,
                self.transport + 4,
                length_field(piece.len() - self.transport),
            );
        }
        if let Some((offset, pseudo_header)) = self.checksum(piece) {
            put16(piece, self.transport + offset, pseudo_header);
            checksum::finish(piece, self.transport, offset);
        }
    }

    /// Where the outer checksum stands, if there is one, and the sum that it starts from.
    fn checksum(&self, frame: &[u8]) -> Option<(usize, u16)> {
        let (packet, len) = (&frame[self.network..], frame.len() - self.transport);
        match self.protocol {
            protocol::UDP if be16(frame, self.transport + IN_UDP) != Some(0) => {
                Some((IN_UDP, checksum::pseudo_header(packet, protocol::UDP, len)))
            }
            protocol::GRE if frame[self.transport] & GRE_HAS_CHECKSUM != 0 => Some((IN_GRE, 0)),
            _ => None,
        }
    }
}

fn is_whole_packet(bytes: &[u8]) -> bool {
    let states = |at, len| be16(bytes, at).map(usize::from) == Some(len);
    match bytes[0] >> 4 {
        4 => {
            let header = bytes.get(..ipv4_header_len(bytes[0]));
            states(2, bytes.len()) && header.is_some_and(|header| checksum::of(header) == 0)
        }
        6 => bytes
            .len()
            .checked_sub(IPV6_HEADER)
            .is_some_and(|len| states(4, len)),
        _ => false,
    }
}

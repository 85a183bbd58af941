//! The IP datagram in a frame: where it ends, and which part of it a fragment carries.

use std::ops::Range;

use crate::parse::ipv4_header_len;
use crate::summary::{DST, SRC, Summary, flag, word};
use crate::wire::{IPV4_HEADER, IPV6_HEADER, be16, protocol};

/// One fragment's part of a datagram.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fragment {
    /// The identification that the datagram's fragments share.
    pub id: u32,
    /// Where the part belongs in the datagram's payload.
    pub offset: usize,
    /// Whether further parts follow.
    pub more: bool,
    /// The part's place in the frame. A truncated frame ends sooner.
    pub data: Range<usize>,
    /// What the datagram's payload starts with.
    protocol: u8,
    network: usize,
}

impl Fragment {
    /// Appends an IP header under which the whole payload parses. Its length is left open.
    pub fn write_whole_header(&self, frame: &[u8], out: &mut Vec<u8>) {
        let (header, at) = (&frame[self.network..], out.len());
        if header[0] >> 4 == 4 {
            out.extend(&header[..IPV4_HEADER]);
            out[at] = 0x45;
            out[at + 2..at + 8].fill(0);
        } else {
            out.extend(&header[..IPV6_HEADER]);
            out[at + 4..at + 7].copy_from_slice(&[0, 0, self.protocol]);
        }
    }
}

impl Summary {
    /// The source and destination as numbers, with IPv4 mapped into IPv6.
    #[inline]
    pub fn addresses(&self) -> Option<[u128; 2]> {
        let address = |end: usize| {
            let high = u128::from(self.words[word::HIGH + end]);
            if self.has(flag::V4) {
                0xffff << 32 | high >> 32
            } else {
                high << 64 | u128::from(self.words[word::LOW + end])
            }
        };
        self.has(flag::IP).then(|| [address(SRC), address(DST)])
    }

    /// Where the IP packet ends by its header: before any padding, or beyond a truncated `frame`.
    /// A length of zero, as offloaded frames have, means all of the frame.
    #[inline]
    pub fn packet_end(&self, frame: &[u8]) -> usize {
        let at = usize::from(self.network);
        let (field, uncounted) = if self.has(flag::V4) {
            (2, 0)
        } else {
            (4, IPV6_HEADER)
        };
        match be16(frame, at + field) {
            None | Some(0) => frame.len(),
            Some(len) => at + uncounted + usize::from(len),
        }
    }

    /// Whether this is only a part of a datagram.
    #[inline]
    pub fn is_fragment(&self) -> bool {
        self.has(flag::FRAGMENT)
    }

    /// The part of a datagram that `frame` carries, if it is a fragment.
    pub fn fragment_in(&self, frame: &[u8]) -> Option<Fragment> {
        let network = self.network_offset().filter(|_| self.is_fragment())?;
        let (offset, more, protocol, start) = if self.has(flag::V4) {
            let place = be16(frame, network + 6)?;
            let start = network + ipv4_header_len(frame[network]);
            (place << 3, place & 0x2000 != 0, self.protocol()?, start)
        } else {
            let at = fragment_header(frame, network)?;
            let place = be16(frame, at + 2)?;
            (place & !7, place & 1 != 0, frame[at], at + 8)
        };
        Some(Fragment {
            id: self.datagram,
            offset: offset.into(),
            more,
            data: start..self.packet_end(frame).max(start),
            protocol,
            network,
        })
    }
}

/// Finds the fragment header of an IPv6 packet that is known to have one.
fn fragment_header(frame: &[u8], network: usize) -> Option<usize> {
    let (mut next, mut at) = (*frame.get(network + 6)?, network + IPV6_HEADER);
    while next != protocol::FRAGMENT {
        let units = usize::from(*frame.get(at + 1)?);
        let len = match next {
            protocol::AUTHENTICATION => (units + 2) * 4,
            _ => (units + 1) * 8,
        };
        (next, at) = (frame[at], at + len);
    }
    Some(at)
}

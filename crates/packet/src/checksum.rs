//! The Internet checksum (RFC 1071).

use crate::summary::flag;
use crate::tunnel::Tunnel;
use crate::wire::{be16, protocol, put16};
use crate::{Framing, Summary};

/// Where the checksum stands in a UDP header.
pub(crate) const IN_UDP: usize = 6;
/// Where the checksum stands in a TCP header.
pub(crate) const IN_TCP: usize = 16;
const IN_IPV4: usize = 10;

/// Completes a checksum that the sender left to the card.
///
/// The field, `offset` bytes past `start`, holds the pseudo-header's sum, and the checksum covers
/// all from `start` on. Returns false, and changes nothing, if the field is outside the frame.
pub fn finish(frame: &mut [u8], start: usize, offset: usize) -> bool {
    let covered = frame.get_mut(start..).unwrap_or_default();
    if covered.len() < offset.saturating_add(2) {
        return false;
    }
    let checksum = match of(covered) {
        // To UDP, zero means that there is no checksum.
        0 if offset == IN_UDP => 0xffff,
        checksum => checksum,
    };
    put16(covered, offset, checksum);
    true
}

/// Completes the TCP or UDP checksum of an Ethernet frame if it was left to the card, for a caller
/// that is not told. Returns whether it was.
///
/// The sign is a field that holds the pseudo-header's sum. A whole checksum that happens to equal
/// that sum comes out unchanged. The checksum may be that of a packet in a tunnel.
pub fn finish_if_partial(frame: &mut [u8]) -> bool {
    let summary = Summary::parse(frame, Framing::Ethernet);
    // A tunnel's own checksum is computed as though the inner one were finished.
    let inner = || {
        let (tunnel, inner) = Tunnel::find(frame, &summary)?;
        let (start, offset) = partial(&frame[tunnel.inner..], &inner)?;
        (!tunnel.is_sealed(frame)).then_some((tunnel.inner + start, offset))
    };
    let field = partial(frame, &summary).or_else(inner);
    field.is_some_and(|(start, offset)| finish(frame, start, offset))
}

/// The start and offset of a checksum that holds the pseudo-header's sum.
fn partial(frame: &[u8], summary: &Summary) -> Option<(usize, usize)> {
    let (network, start) = (summary.network_offset()?, summary.transport_offset()?);
    let protocol = summary
        .protocol()
        .filter(|_| !summary.has(flag::FRAGMENT))?;
    let offset = match protocol {
        protocol::TCP => IN_TCP,
        protocol::UDP => IN_UDP,
        _ => return None,
    };
    let field = be16(frame, start + offset)?;
    let sum = pseudo_header(&frame[network..], protocol, frame.len() - start);
    (field == sum).then_some((start, offset))
}

/// The checksum of `bytes`: zero if they hold a right one.
#[inline]
pub fn of(bytes: &[u8]) -> u16 {
    !sum(bytes)
}

/// Whether `bytes` hold a right checksum, given the sum of their pseudo-header.
pub(crate) fn verifies(bytes: &[u8], pseudo_header: u16) -> bool {
    carry(u64::from(sum(bytes)) + u64::from(pseudo_header)) == 0xffff
}

/// Writes the checksum of an IPv4 header, which is all of `header`.
#[inline]
pub fn seal_ipv4(header: &mut [u8]) {
    put16(header, IN_IPV4, 0);
    put16(header, IN_IPV4, of(header));
}

/// The sum over the pseudo-header of the IP packet that `packet` starts with.
pub(crate) fn pseudo_header(packet: &[u8], protocol: u8, transport_len: usize) -> u16 {
    let addresses = match packet[0] >> 4 {
        4 => &packet[12..20],
        _ => &packet[8..40],
    };
    carry(u64::from(sum(addresses)) + u64::from(protocol) + transport_len as u64)
}

/// The checksum after one of its words changed (RFC 1624, equation 3).
#[inline]
pub fn update(checksum: u16, old: u16, new: u16) -> u16 {
    !carry(u64::from(!checksum) + u64::from(!old) + u64::from(new))
}

/// The sum is the same in either byte order, so words are added as they lie, which vectorises.
#[inline]
fn sum(bytes: &[u8]) -> u16 {
    let (words, rest) = bytes.as_chunks::<4>();
    let mut last = [0; 4];
    last[..rest.len()].copy_from_slice(rest);
    let value = |word: &[u8; 4]| u64::from(u32::from_ne_bytes(*word));
    u16::from_be(carry(words.iter().map(value).sum::<u64>() + value(&last)))
}

#[inline]
fn carry(sum: u64) -> u16 {
    // Adding a word to itself rotated leaves its halves' sum, carry included, in the upper half.
    let half = (sum.wrapping_add(sum.rotate_left(32)) >> 32) as u32;
    (half.wrapping_add(half.rotate_left(16)) >> 16) as u16
}

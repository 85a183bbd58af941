//! Explicit congestion notification (RFC 3168).

use crate::checksum;
use crate::parse::Framing;
use crate::summary::{Summary, flag};
use crate::wire::put16;

/// Marks the frame's packet as having met congestion, and mends its IPv4 checksum.
///
/// Returns false, and changes nothing, unless the packet is ECN-capable.
pub fn mark_congestion(frame: &mut [u8], framing: Framing) -> bool {
    let summary = Summary::parse(frame, framing);
    if !summary.is_ecn_capable() {
        return false;
    }
    let header = &mut frame[summary.network.into()..];
    if summary.has(flag::V4) {
        let old = u16::from_be_bytes([header[0], header[1]]);
        let sum = u16::from_be_bytes([header[10], header[11]]);
        put16(header, 0, old | 3);
        put16(header, 10, checksum::update(sum, old, old | 3));
    } else {
        header[1] |= 3 << 4;
    }
    true
}

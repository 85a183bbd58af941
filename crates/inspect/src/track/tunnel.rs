//! Finds the innermost IP packet of a frame, through GRE, VXLAN, GTP-U and IP in IP.

use fairwire_packet::{Framing, Summary, protocol};

use crate::cursor::Cursor;

/// How many tunnels, one inside another, are entered.
const MAX_DEPTH: usize = 4;

const IPV4_IN_IP: u8 = 4;
const IPV6_IN_IP: u8 = 41;
const GRE: u8 = 47;
const GTP_U: u16 = 2152;
const VXLAN: u16 = 4789;
/// The port that Linux chose before one was assigned.
const LINUX_VXLAN: u16 = 8472;

/// A frame or packet, and what its headers say.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub bytes: &'a [u8],
    pub summary: Summary,
}

impl<'a> Layer<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8], framing: Framing) -> Self {
        let summary = Summary::parse(bytes, framing);
        Self { bytes, summary }
    }

    /// Enters tunnels, and stops at a fragment.
    #[inline]
    pub fn descend(&mut self) {
        for _ in 0..MAX_DEPTH {
            if self.summary.is_fragment() || !self.enter() {
                break;
            }
        }
    }

    /// Enters tunnels as far as a first fragment shows them.
    pub fn descend_fragment(&mut self) {
        for _ in 0..MAX_DEPTH {
            if !self.enter() {
                break;
            }
        }
    }

    /// False, and no change, unless this is a tunnel that carries IP.
    #[inline]
    fn enter(&mut self) -> bool {
        let open = match (self.summary.protocol(), self.summary.ports()) {
            (Some(protocol::UDP), Some((_, VXLAN | LINUX_VXLAN))) => vxlan,
            (Some(protocol::UDP), Some((GTP_U, _) | (_, GTP_U))) => gtp,
            (Some(GRE), _) => gre,
            (Some(IPV4_IN_IP | IPV6_IN_IP), _) => bare,
            _ => return false,
        };
        let inner = || {
            let end = self.summary.packet_end(self.bytes).min(self.bytes.len());
            let mut rest = Cursor(self.bytes.get(self.summary.transport_offset()?..end)?);
            let framing = open(&mut rest)?;
            let inner = Self::parse(rest.0, framing);
            inner.summary.protocol().map(|_| inner)
        };
        inner().map(|inner| *self = inner).is_some()
    }
}

fn bare(_: &mut Cursor) -> Option<Framing> {
    Some(Framing::Ip)
}

fn vxlan(rest: &mut Cursor) -> Option<Framing> {
    const HAS_NETWORK_ID: u8 = 0x08;
    let flags = rest.take(8 + 8)?[8];
    (flags & HAS_NETWORK_ID != 0).then_some(Framing::Ethernet)
}

fn gtp(rest: &mut Cursor) -> Option<Framing> {
    const USER_DATA: u8 = 255;
    let [flags @ 0x30..=0x3f, USER_DATA, ..] = rest.take(8 + 8)?[8..] else {
        return None;
    };
    // Any of three flags brings all three optional fields. The last starts a chain of extensions.
    if flags & 7 != 0 {
        let first = rest.take(4)?[3];
        let mut next = if flags & 4 != 0 { first } else { 0 };
        while next != 0 {
            let len = usize::from(rest.u8()?) * 4;
            next = *rest.take(len.checked_sub(1)?)?.last()?;
        }
    }
    Some(Framing::Ip)
}

fn gre(rest: &mut Cursor) -> Option<Framing> {
    const ROUTED: u16 = 0x4000;
    const SEQUENCED: u16 = 0x1000;
    /// Checksum, key, sequence number and PPTP's acknowledgement: four bytes each.
    const OPTIONAL: u16 = 0x8000 | 0x2000 | SEQUENCED | 0x0080;
    let (flags, kind) = (rest.u16()?, rest.u16()?);
    rest.take(4 * (flags & OPTIONAL).count_ones() as usize)?;
    match kind {
        _ if flags & ROUTED != 0 => None,
        0x0800 | 0x86dd => Some(Framing::Ip),
        0x6558 => Some(Framing::Ethernet),
        // ERSPAN, whose second type has a sequence number and a header of its own.
        0x88be if flags & SEQUENCED == 0 => Some(Framing::Ethernet),
        0x88be => rest.take(8).map(|_| Framing::Ethernet),
        // PPP, which may leave out its address and the first byte of its protocol.
        0x880b => {
            rest.0 = rest.0.strip_prefix(&[0xff, 3]).unwrap_or(rest.0);
            rest.0 = rest.0.strip_prefix(&[0]).unwrap_or(rest.0);
            matches!(rest.u8()?, 0x21 | 0x57).then_some(Framing::Ip)
        }
        _ => None,
    }
}

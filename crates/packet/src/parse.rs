//! One pass over a frame's headers.
//!
//! Each step returns `None` where the frame ends or stops making sense, and the summary keeps what
//! was read until then.

use crate::checksum;
use crate::summary::{DST, SRC, Summary, VLAN_MASK, flag, shift, word};
use crate::wire::{IPV4_HEADER, IPV6_HEADER, be16, be32, be64, bytes, ether_type, ppp, protocol};

/// How many tags, labels or extension headers in a row are followed. This bounds the time that a
/// frame can cost, and keeps offsets within 16 bits.
const MAX_HEADERS: usize = 16;

const BFD_CONTROL: u16 = 3784;
const BFD_ECHO: u16 = 3785;
const BFD_ON_LAG: u16 = 6784;

/// What a frame starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// An Ethernet header.
    Ethernet,
    /// An IPv4 or IPv6 header.
    Ip,
}

impl Summary {
    /// Reads one frame by itself. Use a [`Parser`](crate::Parser) to give fragments their ports.
    #[inline(always)]
    pub fn parse(frame: &[u8], framing: Framing) -> Self {
        let mut summary = Self::default();
        match framing {
            Framing::Ethernet => summary.ethernet(frame),
            Framing::Ip => summary.ip(frame, 0),
        };
        summary
    }

    #[inline(always)]
    fn ethernet(&mut self, frame: &[u8]) -> Option<()> {
        let mut kind = be16(frame, 12)?;
        self.words[word::MAC_PORT + DST] = be64(frame, 0)? >> 16 << 16;
        self.words[word::MAC_PORT + SRC] = be64(frame, 4)? << 16;
        self.set(flag::MAC);
        let mut at = 14;
        if !matches!(kind, ether_type::IPV4 | ether_type::IPV6) {
            // The call gets a summary of its own, so that this one can stay in registers.
            let mut between = Self::default();
            let found = between.find_ip(frame, kind);
            self.words[word::SHARED] |= between.words[word::SHARED];
            (kind, at) = found?;
        }
        match kind {
            ether_type::IPV4 => self.ipv4(frame, at),
            _ => self.ipv6(frame, at),
        }
    }

    /// Steps over whatever lies between Ethernet and IP, to IP's type and offset.
    #[inline(never)]
    fn find_ip(&mut self, frame: &[u8], mut kind: u16) -> Option<(u16, usize)> {
        let mut at = 14;
        for _ in 0..MAX_HEADERS {
            (kind, at) = match kind {
                ether_type::IPV4 | ether_type::IPV6 => return Some((kind, at)),
                ether_type::VLAN | ether_type::QINQ | ether_type::QINQ_LEGACY => {
                    self.tag(be16(frame, at)?);
                    (be16(frame, at + 2)?, at + 4)
                }
                ether_type::MPLS | ether_type::MPLS_MULTICAST => return under_labels(frame, at),
                ether_type::PPPOE => self.pppoe(frame, at)?,
                ether_type::ARP | ether_type::SLOW | ether_type::PPPOE_DISCOVERY => {
                    self.control()?
                }
                ..=ether_type::MAX_LENGTH => self.llc(frame, at)?,
                _ => return None,
            };
        }
        None
    }

    fn tag(&mut self, tag: u16) {
        let id = u64::from(tag) & VLAN_MASK;
        if !self.has(flag::VLAN) {
            self.put(shift::VLAN, id);
            self.set(flag::VLAN);
        } else if !self.has(flag::INNER_VLAN) {
            self.put(shift::INNER_VLAN, id);
            self.set(flag::INNER_VLAN);
        }
    }

    /// Ends the walk at a control frame.
    fn control<T>(&mut self) -> Option<T> {
        self.set(flag::CONTROL);
        None
    }

    fn pppoe(&mut self, frame: &[u8], at: usize) -> Option<(u16, usize)> {
        // An odd first byte is a protocol number compressed to one byte.
        let (protocol, payload) = match *frame.get(at + 6)? {
            short if short % 2 == 1 => (short.into(), at + 7),
            _ => (be16(frame, at + 6)?, at + 8),
        };
        let kind = match protocol {
            ppp::IPV4 => ether_type::IPV4,
            ppp::IPV6 => ether_type::IPV6,
            ppp::MPLS => ether_type::MPLS,
            ppp::FIRST_CONTROL.. => self.control()?,
            _ => return None,
        };
        let plain = payload == at + 8 && kind != ether_type::MPLS;
        self.set(if plain {
            flag::PPPOE
        } else {
            flag::INDIVISIBLE
        });
        Some((kind, payload))
    }

    fn llc(&mut self, frame: &[u8], at: usize) -> Option<(u16, usize)> {
        match *frame.get(at..)? {
            // Spanning tree, then Cisco's for each VLAN.
            [0x42, 0x42, 3, ..] | [0xaa, 0xaa, 3, 0, 0, 0x0c, 1, 0x0b, ..] => self.control(),
            [0xaa, 0xaa, 3, 0, 0, 0, high, low, ..] => {
                self.set(flag::INDIVISIBLE);
                Some((u16::from_be_bytes([high, low]), at + 8))
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn ip(&mut self, frame: &[u8], at: usize) -> Option<()> {
        match frame.get(at)? >> 4 {
            4 => self.ipv4(frame, at),
            _ => self.ipv6(frame, at),
        }
    }

    #[inline(always)]
    fn ipv4(&mut self, frame: &[u8], at: usize) -> Option<()> {
        let header = bytes::<IPV4_HEADER>(frame, at)?;
        if !(0x45..=0x4f).contains(&header[0]) {
            return None;
        }
        self.network = at as u16;
        self.words[word::HIGH + SRC] = u64::from(be32(header, 12)?) << 32;
        self.words[word::HIGH + DST] = u64::from(be32(header, 16)?) << 32;
        self.put(shift::ECN, header[1].into());
        self.set(flag::IP | flag::V4);
        self.put_protocol(header[9]);
        let fragment = be16(header, 6)?;
        self.fragment(
            be16(header, 4)?.into(),
            fragment & 0x1fff,
            fragment & 0x2000 != 0,
        )?;
        self.transport(frame, at + ipv4_header_len(header[0]), header[9], header[8])
    }

    #[inline(always)]
    fn ipv6(&mut self, frame: &[u8], mut at: usize) -> Option<()> {
        let header = bytes::<IPV6_HEADER>(frame, at).filter(|header| header[0] >> 4 == 6)?;
        self.network = at as u16;
        self.words[word::HIGH + SRC] = be64(header, 8)?;
        self.words[word::LOW + SRC] = be64(header, 16)?;
        self.words[word::HIGH + DST] = be64(header, 24)?;
        self.words[word::LOW + DST] = be64(header, 32)?;
        self.put(shift::ECN, (be16(header, 0)? >> 4 & 0xff).into());
        self.set(flag::IP | flag::V6);
        let mut next = header[6];
        at += IPV6_HEADER;
        for _ in 0..MAX_HEADERS {
            let len = match next {
                protocol::HOP_BY_HOP | protocol::DESTINATION_OPTIONS | protocol::ROUTING => {
                    // With segments left, checksums cover an address other than the header's.
                    if next == protocol::ROUTING && *frame.get(at + 3)? != 0 {
                        self.set(flag::INDIVISIBLE);
                    }
                    (usize::from(*frame.get(at + 1)?) + 1) * 8
                }
                protocol::AUTHENTICATION => {
                    self.set(flag::INDIVISIBLE);
                    (usize::from(*frame.get(at + 1)?) + 2) * 4
                }
                protocol::FRAGMENT => {
                    let (place, id) = (be16(frame, at + 2)?, be32(frame, at + 4)?);
                    if self.fragment(id, place >> 3, place & 1 != 0).is_none() {
                        self.put_protocol(frame[at]);
                        return None;
                    }
                    8
                }
                _ => {
                    self.put_protocol(next);
                    return self.transport(frame, at, next, header[7]);
                }
            };
            next = frame[at];
            at += len;
        }
        None
    }

    /// Notes a fragment. `None` if no transport header follows.
    #[inline(always)]
    fn fragment(&mut self, datagram: u32, offset: u16, more: bool) -> Option<()> {
        if offset == 0 && !more {
            return Some(());
        }
        self.datagram = datagram;
        self.set(match offset {
            0 => flag::FIRST_FRAGMENT,
            _ => flag::LATER_FRAGMENT,
        });
        (offset == 0).then_some(())
    }

    /// Control protocols prove that they come from a neighbour by their hop limit. Holding them to
    /// it keeps a distant sender from using up the control class.
    #[inline(always)]
    fn transport(&mut self, frame: &[u8], at: usize, protocol: u8, hops: u8) -> Option<()> {
        self.transport = at as u16;
        let control = if protocol::has_ports(protocol) {
            let ports = be32(frame, at)?;
            self.put_ports(((ports >> 16) as u16, ports as u16));
            // An echo packet comes back through the neighbour's forwarding, one hop older.
            let bfd = || {
                matches!(
                    (ports as u16, hops),
                    (BFD_CONTROL | BFD_ON_LAG, 255) | (BFD_ECHO, _)
                )
            };
            hops >= 254 && protocol == protocol::UDP && bfd()
        } else if protocol == protocol::ICMPV6 {
            hops == 255 && self.has(flag::V6) && (133..=137).contains(frame.get(at)?)
        } else {
            protocol == protocol::OSPF && (matches!(hops, 1 | 255) || self.is_to_this_link())
        };
        // A first fragment that went ahead would leave the rest of its datagram behind.
        if control && !self.has(flag::FRAGMENT) {
            self.set(flag::CONTROL);
        }
        Some(())
    }

    /// Whether the destination is in 224.0.0.0/24 or ff02::/16, which no router forwards.
    #[inline(always)]
    fn is_to_this_link(&self) -> bool {
        let dst = self.words[word::HIGH + DST];
        if self.has(flag::V4) {
            dst >> 40 == 0xe0_0000
        } else {
            dst >> 48 == 0xff02
        }
    }
}

pub(crate) fn ipv4_header_len(first_byte: u8) -> usize {
    usize::from(first_byte & 0xf) * 4
}

/// Finds IP under a label stack: directly, or in an Ethernet pseudowire with a control word.
fn under_labels(frame: &[u8], at: usize) -> Option<(u16, usize)> {
    let (labels, _) = frame.get(at..)?.as_chunks::<4>();
    let above = labels
        .iter()
        .take(MAX_HEADERS)
        .position(|label| label[2] & 1 == 1)?;
    let mut at = at + 4 * (above + 1);
    if frame.get(at)? >> 4 == 0 {
        at += 4 + 14;
        for _ in 0..2 {
            if matches!(be16(frame, at - 2)?, ether_type::VLAN | ether_type::QINQ) {
                at += 4;
            }
        }
        let kind = be16(frame, at - 2)?;
        return guess_ip(frame, at).filter(|&(guess, _)| guess == kind);
    }
    guess_ip(frame, at)
}

/// MPLS does not name its payload, and a MAC address may start with 4 or 6 too. A wrong guess
/// would let an ECN mark corrupt the frame, so the header has to hold together.
fn guess_ip(frame: &[u8], at: usize) -> Option<(u16, usize)> {
    /// Ethernet's padding and a trailing checksum.
    const SLACK: usize = 10;
    const LARGEST_JUMBO: usize = 9216;
    let packet = frame.get(at..)?;
    match packet.first()? >> 4 {
        4 => {
            let header = packet.get(..ipv4_header_len(packet[0]))?;
            (checksum::of(header) == 0).then_some((ether_type::IPV4, at))
        }
        6 => {
            let len = IPV6_HEADER + usize::from(be16(packet, 4)?);
            // A capture may be shorter than its header says.
            let fits = packet.len() <= len + SLACK && len <= packet.len().max(LARGEST_JUMBO);
            fits.then_some((ether_type::IPV6, at))
        }
        _ => None,
    }
}

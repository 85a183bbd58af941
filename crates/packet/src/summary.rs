//! What is known of a frame, packed into one cache line.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Indexes of [`Summary::words`]. A field of the two ends is at its index plus [`SRC`] or [`DST`].
pub(crate) mod word {
    /// The first 64 bits of an address. IPv4 fills the upper half.
    pub const HIGH: usize = 0;
    /// The last 64 bits of an IPv6 address.
    pub const LOW: usize = 2;
    /// The MAC address, above 16 bits of port.
    pub const MAC_PORT: usize = 4;
    /// The fields that belong to neither end, at the offsets in [`super::shift`].
    pub const SHARED: usize = 6;
    pub const COUNT: usize = 7;
    /// Beyond the summary: the [`Label`](crate::Label) of the packet's flow.
    pub const LABEL: usize = 7;
    /// Beyond the summary: the mark that the sending host gave the packet.
    pub const MARK: usize = 8;
    /// In a stored rule only: a host that has yet to become a test of the label.
    pub const UNNUMBERED_HOST: usize = 9;
}

pub(crate) const SRC: usize = 0;
pub(crate) const DST: usize = 1;
pub(crate) const PORT_MASK: u64 = 0xffff;
pub(crate) const VLAN_MASK: u64 = 0xfff;

pub(crate) mod shift {
    pub const PROTOCOL: u32 = 0;
    pub const ECN: u32 = 8;
    pub const DSCP: u32 = 10;
    pub const VLAN: u32 = 16;
    pub const INNER_VLAN: u32 = 32;
    pub const FLAGS: u32 = 48;
}

/// The low byte says which fields are present, and is all that rules ask about.
pub(crate) mod flag {
    pub const MAC: u16 = 1;
    pub const VLAN: u16 = 1 << 1;
    pub const INNER_VLAN: u16 = 1 << 2;
    pub const IP: u16 = 1 << 3;
    pub const V4: u16 = 1 << 4;
    pub const V6: u16 = 1 << 5;
    pub const PROTOCOL: u16 = 1 << 6;
    pub const PORTS: u16 = 1 << 7;

    pub const CONTROL: u16 = 1 << 8;
    pub const FIRST_FRAGMENT: u16 = 1 << 9;
    pub const LATER_FRAGMENT: u16 = 1 << 10;
    /// A PPPoE length stands four bytes before the IP header.
    pub const PPPOE: u16 = 1 << 11;
    /// A header depends on the payload in a way that cutting would break.
    pub const INDIVISIBLE: u16 = 1 << 12;

    pub const FRAGMENT: u16 = FIRST_FRAGMENT | LATER_FRAGMENT;
}

/// The fields of a frame that decide its class and flow. The default is a frame with none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub(crate) words: [u64; word::COUNT],
    pub(crate) network: u16,
    /// Zero where there is no transport header.
    pub(crate) transport: u16,
    /// The identification that a datagram's fragments share.
    pub(crate) datagram: u32,
}

impl Summary {
    /// Whether this keeps the link itself working: ARP, neighbour discovery, LACP, STP, PPPoE
    /// control, single-hop BFD or OSPF.
    #[inline]
    pub fn is_control(&self) -> bool {
        self.has(flag::CONTROL)
    }

    /// Whether the sender takes an ECN mark in place of a drop.
    #[inline]
    pub fn is_ecn_capable(&self) -> bool {
        self.shared(shift::ECN) & 3 != 0
    }

    /// The source address.
    pub fn src(&self) -> Option<IpAddr> {
        self.address(SRC)
    }

    /// The destination address.
    pub fn dst(&self) -> Option<IpAddr> {
        self.address(DST)
    }

    /// The source and destination ports.
    #[inline]
    pub fn ports(&self) -> Option<(u16, u16)> {
        let port = |end: usize| self.words[word::MAC_PORT + end] as u16;
        self.has(flag::PORTS).then(|| (port(SRC), port(DST)))
    }

    /// The IP protocol, after any IPv6 extension headers.
    #[inline]
    pub fn protocol(&self) -> Option<u8> {
        self.has(flag::PROTOCOL)
            .then(|| self.shared(shift::PROTOCOL) as u8)
    }

    /// The differentiated services code point.
    pub fn dscp(&self) -> Option<u8> {
        self.has(flag::IP)
            .then(|| self.shared(shift::DSCP) as u8 & 0x3f)
    }

    /// The id in the outermost VLAN tag.
    pub fn vlan(&self) -> Option<u16> {
        self.has(flag::VLAN)
            .then(|| (self.shared(shift::VLAN) & VLAN_MASK) as u16)
    }

    /// Where the IP header starts.
    #[inline]
    pub fn network_offset(&self) -> Option<usize> {
        self.has(flag::IP).then_some(self.network.into())
    }

    /// Where the header after IP's own starts. A truncated frame may end before it.
    #[inline]
    pub fn transport_offset(&self) -> Option<usize> {
        (self.transport != 0).then_some(self.transport.into())
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub(crate) fn has(&self, flags: u16) -> bool {
        self.flags() & flags != 0
    }

    #[inline]
    pub(crate) fn flags(&self) -> u16 {
        self.shared(shift::FLAGS) as u16
    }

    #[inline]
    pub(crate) fn set(&mut self, flags: u16) {
        self.put(shift::FLAGS, flags.into());
    }

    /// Fills a shared field that is still zero.
    #[inline]
    pub(crate) fn put(&mut self, shift: u32, value: u64) {
        self.words[word::SHARED] |= value << shift;
    }

    #[inline]
    pub(crate) fn put_protocol(&mut self, protocol: u8) {
        self.put(shift::PROTOCOL, protocol.into());
        self.set(flag::PROTOCOL);
    }

    #[inline]
    pub(crate) fn put_ports(&mut self, (src, dst): (u16, u16)) {
        self.words[word::MAC_PORT + SRC] |= u64::from(src);
        self.words[word::MAC_PORT + DST] |= u64::from(dst);
        self.set(flag::PORTS);
    }

    pub(crate) fn replace_transport(&mut self, protocol: Option<u8>, ports: Option<(u16, u16)>) {
        let flags = u64::from(flag::PROTOCOL | flag::PORTS);
        self.words[word::SHARED] &= !(0xff << shift::PROTOCOL | flags << shift::FLAGS);
        self.words[word::MAC_PORT + SRC] &= !PORT_MASK;
        self.words[word::MAC_PORT + DST] &= !PORT_MASK;
        if let Some(protocol) = protocol {
            self.put_protocol(protocol);
        }
        if let Some(ports) = ports {
            self.put_ports(ports);
        }
    }

    #[inline]
    fn shared(&self, shift: u32) -> u64 {
        self.words[word::SHARED] >> shift
    }

    fn address(&self, end: usize) -> Option<IpAddr> {
        let (high, low) = (self.words[word::HIGH + end], self.words[word::LOW + end]);
        if self.has(flag::V4) {
            return Some(Ipv4Addr::from_bits((high >> 32) as u32).into());
        }
        let bits = u128::from(high) << 64 | u128::from(low);
        self.has(flag::V6).then(|| Ipv6Addr::from_bits(bits).into())
    }
}

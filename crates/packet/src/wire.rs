//! Numbers that protocols assign, and big-endian fields.

pub(crate) const IPV4_HEADER: usize = 20;
pub(crate) const IPV6_HEADER: usize = 40;

pub(crate) mod ether_type {
    /// Up to here the field is an 802.3 length, and LLC follows.
    pub const MAX_LENGTH: u16 = 1500;
    pub const IPV4: u16 = 0x0800;
    pub const ARP: u16 = 0x0806;
    pub const VLAN: u16 = 0x8100;
    pub const IPV6: u16 = 0x86dd;
    /// LACP and its marker protocol.
    pub const SLOW: u16 = 0x8809;
    pub const MPLS: u16 = 0x8847;
    pub const MPLS_MULTICAST: u16 = 0x8848;
    pub const PPPOE_DISCOVERY: u16 = 0x8863;
    pub const PPPOE: u16 = 0x8864;
    pub const QINQ: u16 = 0x88a8;
    pub const QINQ_LEGACY: u16 = 0x9100;
}

pub(crate) mod ppp {
    pub const IPV4: u16 = 0x0021;
    pub const IPV6: u16 = 0x0057;
    pub const MPLS: u16 = 0x0281;
    /// From here up: LCP, authentication and the network control protocols (RFC 1661).
    pub const FIRST_CONTROL: u16 = 0x8000;
}

/// IP protocol numbers.
pub mod protocol {
    /// The Transmission Control Protocol.
    pub const TCP: u8 = 6;
    /// The User Datagram Protocol.
    pub const UDP: u8 = 17;

    pub(crate) const HOP_BY_HOP: u8 = 0;
    pub(crate) const IPV4: u8 = 4;
    pub(crate) const DCCP: u8 = 33;
    pub(crate) const IPV6: u8 = 41;
    pub(crate) const ROUTING: u8 = 43;
    pub(crate) const FRAGMENT: u8 = 44;
    pub(crate) const GRE: u8 = 47;
    pub(crate) const AUTHENTICATION: u8 = 51;
    pub(crate) const ICMPV6: u8 = 58;
    pub(crate) const DESTINATION_OPTIONS: u8 = 60;
    pub(crate) const OSPF: u8 = 89;
    pub(crate) const SCTP: u8 = 132;
    pub(crate) const UDP_LITE: u8 = 136;

    /// Whether the protocol's header opens with two ports.
    #[inline]
    pub fn has_ports(protocol: u8) -> bool {
        matches!(protocol, TCP | UDP | DCCP | SCTP | UDP_LITE)
    }
}

#[inline]
pub(crate) fn bytes<const N: usize>(frame: &[u8], at: usize) -> Option<&[u8; N]> {
    frame.get(at..)?.first_chunk()
}

#[inline]
pub(crate) fn be16(frame: &[u8], at: usize) -> Option<u16> {
    bytes(frame, at).copied().map(u16::from_be_bytes)
}

#[inline]
pub(crate) fn be32(frame: &[u8], at: usize) -> Option<u32> {
    bytes(frame, at).copied().map(u32::from_be_bytes)
}

#[inline]
pub(crate) fn be64(frame: &[u8], at: usize) -> Option<u64> {
    bytes(frame, at).copied().map(u64::from_be_bytes)
}

#[inline]
pub(crate) fn put16(frame: &mut [u8], at: usize, value: u16) {
    frame[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// What an IP or UDP length field holds: zero stands for a length that does not fit.
pub(crate) fn length_field(len: usize) -> u16 {
    u16::try_from(len).unwrap_or(0)
}

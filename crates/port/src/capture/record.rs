//! One captured packet, and its Ethernet form.

use super::Fault;

/// The longest packet that a capture may hold.
pub const MAX_PACKET: u32 = fairwire_buffer::MAX_FRAME as u32;

pub(super) const ETHERNET_HEADER: usize = 14;
pub(super) const NANOS_PER_SECOND: u64 = 1_000_000_000;
const LONGEST_LINK_HEADER: usize = 20;

/// The framing of a captured packet, numbered as in capture files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkType {
    /// BSD loopback: an address family in the capturing host's byte order, then IP.
    Null = 0,
    /// Ethernet.
    Ethernet = 1,
    /// IPv4 or IPv6, with no link header.
    Raw = 101,
    /// OpenBSD loopback: an address family in network byte order, then IP.
    Loop = 108,
    /// Linux cooked capture, as of `tcpdump -i any`.
    LinuxSll = 113,
    /// IPv4, with no link header.
    Ipv4 = 228,
    /// IPv6, with no link header.
    Ipv6 = 229,
    /// Linux cooked capture, version 2.
    LinuxSll2 = 276,
}

impl LinkType {
    fn from_number(number: u16) -> Result<Self, Fault> {
        Ok(match number {
            0 => Self::Null,
            1 => Self::Ethernet,
            // Old files hold the capturing system's own number for raw IP.
            12 | 14 | 101 => Self::Raw,
            108 => Self::Loop,
            113 => Self::LinuxSll,
            228 => Self::Ipv4,
            229 => Self::Ipv6,
            276 => Self::LinuxSll2,
            _ => return Err(Fault::LinkType(number)),
        })
    }

    fn header_len(self) -> usize {
        match self {
            Self::Raw | Self::Ipv4 | Self::Ipv6 => 0,
            Self::Null | Self::Loop => 4,
            Self::Ethernet => ETHERNET_HEADER,
            Self::LinuxSll => 16,
            Self::LinuxSll2 => LONGEST_LINK_HEADER,
        }
    }
}

/// How the packets of one capturing interface are framed.
#[derive(Clone, Copy)]
pub(super) struct Framing {
    pub link: u16,
    /// Bytes of frame check sequence that end each packet.
    pub checksum: u32,
}

/// One captured packet, without any frame check sequence that the file declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// Nanoseconds since 1970. Successive records need not be in order.
    pub time: u64,
    /// How `data` is framed.
    pub link: LinkType,
    /// The bytes that were captured.
    pub data: &'a [u8],
    /// The packet's original length, which is at least that of `data`, and at least 1.
    pub len: u32,
}

/// What a packet that is not Ethernet had in place of an Ethernet header.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinkHeader {
    bytes: [u8; LONGEST_LINK_HEADER],
    len: u8,
}

impl LinkHeader {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub(super) fn new(
        time: u64,
        framing: Framing,
        data: &'a [u8],
        len: u32,
    ) -> Result<Self, Fault> {
        let len = len.max(data.len() as u32).saturating_sub(framing.checksum);
        if len > MAX_PACKET {
            return Err(Fault::TooLong(len));
        }
        Ok(Self {
            time,
            link: LinkType::from_number(framing.link)?,
            data: &data[..data.len().min(len as usize)],
            // Written out again, an empty packet could be all zeros, which is how a damaged file ends.
            len: len.max(1),
        })
    }

    /// The packet's own link header.
    #[inline]
    pub fn link_header(&self) -> LinkHeader {
        let mut header = LinkHeader::default();
        if self.link != LinkType::Ethernet {
            let (bytes, _) = self.split();
            header.bytes[..bytes.len()].copy_from_slice(bytes);
            header.len = bytes.len() as u8;
        }
        header
    }

    /// The captured bytes and the original length of the Ethernet frame that would carry this
    /// packet. Addresses that the capture lacks are zero. Only other link types need `scratch`.
    #[inline]
    pub fn as_ethernet<'b>(&'b self, scratch: &'b mut Vec<u8>) -> (&'b [u8], u32) {
        if self.link == LinkType::Ethernet {
            return (self.data, self.len);
        }
        let (header, payload) = self.split();
        let payload_len = self.len - header.len() as u32;
        let (source, ether_type) = match (self.link, header.len()) {
            (LinkType::LinuxSll, 16) => cooked(header[5], &header[6..], &header[14..], payload_len),
            (LinkType::LinuxSll2, 20) => cooked(header[11], &header[12..], header, payload_len),
            _ => ([0; 6], ip_ether_type(payload)),
        };
        scratch.clear();
        scratch.extend([0; 6]);
        scratch.extend(source);
        scratch.extend(ether_type.to_be_bytes());
        scratch.extend(payload);
        (scratch, payload_len + ETHERNET_HEADER as u32)
    }

    fn split(&self) -> (&'a [u8], &'a [u8]) {
        self.data
            .split_at(self.link.header_len().min(self.data.len()))
    }
}

/// An EtherType that is reserved, for payloads that have none.
const NO_ETHER_TYPE: u16 = 0xffff;

fn ip_ether_type(packet: &[u8]) -> u16 {
    match packet.first().map(|byte| byte >> 4) {
        Some(4) => 0x0800,
        Some(6) => 0x86dd,
        _ => NO_ETHER_TYPE,
    }
}

/// The source address and the EtherType, from the fields of a Linux cooked header.
fn cooked(address_len: u8, address: &[u8], protocol: &[u8], payload_len: u32) -> ([u8; 6], u16) {
    const LLC: u16 = 4;
    let mut source = [0; 6];
    if address_len == 6 {
        source.copy_from_slice(&address[..6]);
    }
    let ether_type = match u16::from_be_bytes([protocol[0], protocol[1]]) {
        // An 802.3 frame has its length where others have their type.
        LLC => payload_len.min(1500) as u16,
        ..0x0600 => NO_ETHER_TYPE,
        ether_type => ether_type,
    };
    (source, ether_type)
}

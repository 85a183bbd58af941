//! Counting and cutting the segments of an offloaded TCP or UDP frame.

use std::ops::Range;

use crate::checksum;
use crate::parse::ipv4_header_len;
use crate::summary::{Summary, flag};
use crate::tunnel::Tunnel;
use crate::wire::{IPV6_HEADER, be16, be32, bytes, length_field, protocol, put16};

const UDP_HEADER: usize = 8;
const TCP_HEADER: usize = 20;
/// The hop-by-hop header in which Linux may state the length of an IPv6 frame over 64 kB.
const JUMBO_HEADER: usize = 8;

const FIN: u8 = 0x01;
const PSH: u8 = 0x08;
const CWR: u8 = 0x80;

/// What a piece's transport checksum holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checksum {
    /// The pseudo-header's sum, for a kernel or a card to finish.
    Partial,
    /// The checksum as it goes on the wire.
    Complete,
}

/// How an offloaded frame divides into the segments that the wire will carry.
///
/// A piece is a run of segments under one set of headers, so it may be an offloaded frame itself.
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    network: usize,
    /// In a piece, as is `header_len`.
    transport: usize,
    header_len: usize,
    /// The length of the frame's jumbo header, which no piece has.
    jumbo: usize,
    payload_len: usize,
    size: usize,
    protocol: u8,
    pppoe: bool,
    tunnel: Option<Tunnel>,
}

impl Segments {
    /// Divides the payload of `frame` into segments of `size` bytes.
    ///
    /// `None` unless the frame is TCP or UDP, with whole headers, and can be cut: a fragment, an
    /// authenticated packet or one with a source route cannot.
    pub fn new(frame: &[u8], summary: &Summary, size: u16) -> Option<Self> {
        if size == 0 || summary.has(flag::FRAGMENT | flag::INDIVISIBLE) {
            return None;
        }
        let (network, transport) = (summary.network_offset()?, summary.transport_offset()?);
        let protocol = summary.protocol()?;
        let transport_header = match protocol {
            protocol::TCP => Some(usize::from(frame.get(transport + 12)? >> 4) * 4)
                .filter(|&len| len >= TCP_HEADER)?,
            protocol::UDP => UDP_HEADER,
            _ => return None,
        };
        let is_jumbo = summary.has(flag::V6)
            && *frame.get(network + 6)? == protocol::HOP_BY_HOP
            && matches!(bytes(frame, network + IPV6_HEADER)?, [_, 0, 0xc2, 4]);
        let jumbo = if is_jumbo { JUMBO_HEADER } else { 0 };
        Some(Self {
            network,
            transport: transport - jumbo,
            header_len: transport + transport_header - jumbo,
            jumbo,
            payload_len: frame.len().checked_sub(transport + transport_header)?,
            size: size.into(),
            protocol,
            pppoe: summary.has(flag::PPPOE),
            tunnel: None,
        })
    }

    /// The same for the packet inside a tunnel over UDP, GRE or IP. Pieces have the outer headers
    /// too, and complete checksums whatever is asked, so each must be a single segment.
    pub fn in_tunnel(frame: &[u8], summary: &Summary, size: u16) -> Option<Self> {
        let (tunnel, summary) = Tunnel::find(frame, summary)?;
        let inner = Self::new(&frame[tunnel.inner..], &summary, size)?;
        Some(Self {
            network: tunnel.inner + inner.network,
            transport: tunnel.inner + inner.transport,
            header_len: tunnel.inner + inner.header_len,
            tunnel: Some(tunnel),
            ..inner
        })
    }

    /// How many segments there are: at least one.
    pub fn count(&self) -> u32 {
        self.payload_len.div_ceil(self.size).max(1) as u32
    }

    /// The length of the headers that every piece repeats.
    pub fn header_len(&self) -> usize {
        self.header_len
    }

    /// Where the TCP or UDP header starts in a piece.
    pub fn transport_offset(&self) -> usize {
        self.transport
    }

    /// Where the checksum stands in that header.
    pub fn checksum_offset(&self) -> usize {
        match self.protocol {
            protocol::TCP => checksum::IN_TCP,
            _ => checksum::IN_UDP,
        }
    }

    /// The length of the piece of up to `n` segments that starts with segment `first`.
    pub fn piece_len(&self, first: u32, n: u32) -> u32 {
        (self.header_len + self.payload(first, n).len()) as u32
    }

    /// Writes that piece to the start of `out`, and returns its length.
    ///
    /// # Panics
    ///
    /// If `frame` is not the one given to [`Segments::new`], or the piece does not fit in `out`.
    pub fn write_piece(
        &self,
        frame: &[u8],
        first: u32,
        n: u32,
        checksum: Checksum,
        out: &mut [u8],
    ) -> usize {
        let payload = self.payload(first, n);
        let piece = &mut out[..self.header_len + payload.len()];
        let (headers, body) = frame.split_at(self.header_len + self.jumbo);
        self.copy_headers(headers, &mut piece[..self.header_len]);
        piece[self.header_len..].copy_from_slice(&body[payload.clone()]);
        mend_network(piece, self.network, self.pppoe, first);
        self.mend_transport(&mut piece[self.transport..], &payload);

        let transport_len = piece.len() - self.transport;
        let sum = checksum::pseudo_header(&piece[self.network..], self.protocol, transport_len);
        put16(piece, self.transport + self.checksum_offset(), sum);
        if checksum == Checksum::Complete || self.tunnel.is_some() {
            checksum::finish(piece, self.transport, self.checksum_offset());
        }
        if let Some(tunnel) = self.tunnel {
            tunnel.seal(piece, first);
        }
        piece.len()
    }

    fn payload(&self, first: u32, n: u32) -> Range<usize> {
        let offset = |segment: u32| {
            (segment as usize)
                .saturating_mul(self.size)
                .min(self.payload_len)
        };
        offset(first)..offset(first.saturating_add(n))
    }

    fn copy_headers(&self, headers: &[u8], out: &mut [u8]) {
        if self.jumbo == 0 {
            return out.copy_from_slice(headers);
        }
        let gap = self.network + IPV6_HEADER;
        out[..gap].copy_from_slice(&headers[..gap]);
        out[gap..].copy_from_slice(&headers[gap + self.jumbo..]);
        out[self.network + 6] = headers[gap];
    }

    fn mend_transport(&self, transport: &mut [u8], payload: &Range<usize>) {
        if self.protocol == protocol::UDP {
            return put16(transport, 4, length_field(transport.len()));
        }
        let sequence = be32(transport, 4).unwrap_or_default();
        transport[4..8].copy_from_slice(&sequence.wrapping_add(payload.start as u32).to_be_bytes());
        if payload.start > 0 {
            transport[13] &= !CWR;
        }
        if payload.end < self.payload_len {
            transport[13] &= !(FIN | PSH);
        }
    }
}

/// Mends the IP header at `network` of the piece that starts with segment `first`.
pub(crate) fn mend_network(piece: &mut [u8], network: usize, pppoe: bool, first: u32) {
    let len = piece.len() - network;
    if pppoe {
        put16(piece, network - 4, length_field(len + 2));
    }
    let packet = &mut piece[network..];
    if packet[0] >> 4 == 6 {
        return put16(packet, 4, length_field(len - IPV6_HEADER));
    }
    let id = be16(packet, 4).unwrap_or_default();
    put16(packet, 2, length_field(len));
    put16(packet, 4, id.wrapping_add(first as u16));
    let header_len = ipv4_header_len(packet[0]);
    checksum::seal_ipv4(&mut packet[..header_len]);
}

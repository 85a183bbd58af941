//! What a TCP segment or UDP datagram carries.

use fairwire_packet::protocol;

use super::tunnel::Layer;
use crate::cursor::Cursor;

pub mod tcp {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const ACK: u8 = 0x10;
}

#[derive(Default)]
pub struct Payload<'a> {
    pub bytes: &'a [u8],
    /// How many more bytes the packet had before a capture cut it short.
    pub missing: u32,
    pub flags: u8,
    /// The sequence number of the first byte, which is one more than a SYN's own.
    pub sequence: u32,
    pub acknowledged: u32,
}

impl<'a> Payload<'a> {
    #[inline]
    pub fn of(Layer { bytes, summary }: &Layer<'a>) -> Option<Self> {
        let end = summary.packet_end(bytes);
        let segment = bytes.get(summary.transport_offset()?..end.min(bytes.len()))?;
        let missing = end.saturating_sub(bytes.len()) as u32;
        match summary.protocol()? {
            protocol::UDP => {
                // What follows the datagram in its packet is options (RFC 9868), not payload.
                let whole = segment.len() + missing as usize;
                let len = match Cursor(segment.get(4..)?).u16()? {
                    len @ 8.. => whole.min(len.into()),
                    _ => whole,
                };
                Some(Self {
                    bytes: segment.get(8..len.min(segment.len()))?,
                    missing: len.saturating_sub(segment.len()) as u32,
                    ..Self::default()
                })
            }
            protocol::TCP => {
                let mut header = Cursor(segment.get(4..14)?);
                let (sequence, acknowledged) = (header.u32()?, header.u32()?);
                let (len, flags) = (usize::from(header.u8()? >> 4) * 4, header.u8()?);
                // What a reset carries is no part of the stream.
                let has_data = len >= 20 && flags & tcp::RST == 0;
                Some(Self {
                    bytes: segment.get(len..).filter(|_| has_data).unwrap_or_default(),
                    missing,
                    flags,
                    sequence: sequence.wrapping_add((flags & tcp::SYN != 0).into()),
                    acknowledged,
                })
            }
            _ => None,
        }
    }
}

//! BitTorrent: the peer handshake (BEP 3), the DHT (BEP 5), UDP trackers (BEP 15) and uTP (BEP 29).

use memchr::memmem;

use super::Guess;
use crate::cursor::Cursor;

const HANDSHAKE: &[u8] = b"\x13BitTorrent protocol";
/// The protocol's number, then the action "connect".
const TRACKER_CONNECT: &[u8] = b"\0\0\x04\x17\x27\x10\x19\x80\0\0\0\0";
const UTP_HEADER: usize = 20;

pub fn opens(bytes: &[u8]) -> Guess {
    Guess::starts(bytes, &[HANDSHAKE])
}

pub fn is_datagram(bytes: &[u8]) -> bool {
    // A dictionary of short keys, with a node's id in the arguments or the reply.
    let is_dht = matches!(bytes, [b'd', b'1' | b'2', b':', .., b'e'])
        && memmem::find(bytes, b"2:id20:").is_some();
    let in_utp = |data: &[u8]| data.starts_with(HANDSHAKE);
    is_dht || bytes.starts_with(TRACKER_CONNECT) || bytes.get(UTP_HEADER..).is_some_and(in_utp)
}

/// uTP whose content is encrypted, or was joined late. Each side's last connection id and
/// sequence number.
#[derive(Default)]
pub struct Utp([Option<(u16, u16)>; 2]);

impl Utp {
    /// Whether this answers the other side: in the same connection, and acknowledging about what
    /// that last sent.
    pub fn follows(&mut self, side: usize, bytes: &[u8]) -> bool {
        let header = utp_header(bytes);
        self.0[side] = header.map(|(id, sent, _)| (id, sent));
        let (Some((id, _, acknowledged)), Some((other_id, sent))) = (header, self.0[1 - side])
        else {
            return false;
        };
        let near = |a: u16, b: u16, by: u16| a.wrapping_sub(b).wrapping_add(by) <= 2 * by;
        near(id, other_id, 1) && near(acknowledged, sent, 64) && (id, sent) != (0, 0)
    }
}

fn utp_header(bytes: &[u8]) -> Option<(u16, u16, u16)> {
    // One of five types, version 1, and a known extension.
    let [0x01 | 0x11 | 0x21 | 0x31 | 0x41, ..=2, rest @ ..] = bytes else {
        return None;
    };
    let mut rest = Cursor(rest);
    let (id, _times_and_window) = (rest.u16()?, rest.take(12)?);
    Some((id, rest.u16()?, rest.u16()?))
}

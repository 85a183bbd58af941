//! STUN, by its magic cookie (RFC 8489), and what TURN relays in it (RFC 8656).

use super::Guess;
use crate::cursor::Cursor;

const COOKIE: u32 = 0x2112_a442;
const HEADER: usize = 20;
const DATA: u16 = 0x0013;

pub fn opens(bytes: &[u8]) -> Guess {
    let mut header = Cursor(bytes);
    Guess::of(|| Some(header.u16()? < 0x4000 && header.u16()? % 4 == 0 && header.u32()? == COOKIE))
}

/// Over TCP, ICE puts a length before each message.
pub fn opens_stream(bytes: &[u8]) -> Guess {
    opens(bytes).max(bytes.get(2..).map_or(Guess::Maybe, opens))
}

/// The datagram in a TURN channel message, or in a message's data attribute.
pub fn relayed(bytes: &[u8]) -> Option<&[u8]> {
    if let [0x40..=0x7f, _, rest @ ..] = bytes {
        return Cursor(rest).counted(2);
    }
    let mut attributes = Cursor(bytes.get(HEADER..).filter(|_| opens(bytes) == Guess::Yes)?);
    loop {
        let (kind, value) = (attributes.u16()?, attributes.counted(2)?);
        if kind == DATA {
            return Some(value);
        }
        attributes.take(value.len().wrapping_neg() % 4)?;
    }
}

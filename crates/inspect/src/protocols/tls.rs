//! TLS over TCP: takes the record headers out of the handshake (RFC 8446, section 5.1).

use super::Guess;
use super::hello::Hello;
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

pub const CONTENT_TYPES: std::ops::RangeInclusive<u8> = 20..=23;
pub const HANDSHAKE: u8 = 22;
const HEADER: usize = 5;
const LONGEST_RECORD: u16 = (1 << 14) + 2048;

/// Any record will do, so that a connection is recognised in its middle too.
pub fn opens(bytes: &[u8]) -> Guess {
    let mut header = Cursor(bytes);
    Guess::of(|| {
        Some(
            CONTENT_TYPES.contains(&header.u8()?)
                && header.u8()? == 3
                && header.u8()? <= 4
                && (1..=LONGEST_RECORD).contains(&header.u16()?),
        )
    })
}

#[derive(Default)]
pub struct Tls {
    header: [u8; HEADER],
    header_len: usize,
    /// The bytes that the current record has yet to bring.
    left: usize,
    hello: Hello,
}

impl Tls {
    pub fn read(&mut self, bytes: &[u8], reading: &mut Reading) {
        reading.recognise(App::Tls);
        let mut rest = Cursor(bytes);
        while !rest.0.is_empty() && reading.is_naming() {
            if self.left > 0 {
                let part = rest.take_up_to(self.left);
                self.left -= part.len();
                self.hello.append(App::Tls, part, reading);
                continue;
            }
            let part = rest.take_up_to(HEADER - self.header_len);
            self.header[self.header_len..][..part.len()].copy_from_slice(part);
            self.header_len = (self.header_len + part.len()) % HEADER;
            match (self.header_len, self.header) {
                (0, [HANDSHAKE, 3, _, high, low]) => {
                    self.left = u16::from_be_bytes([high, low]).into()
                }
                (0, _) => reading.give_up(),
                _ => {}
            }
        }
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.hello.memory()
    }
}

//! DTLS: records in datagrams, and a ClientHello in numbered fragments (RFC 9147).

use super::hello::{CLIENT_HELLO, Hello};
use super::tls::{CONTENT_TYPES, HANDSHAKE};
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

/// Versions 1.0 and 1.2, which 1.3 also shows, in an early epoch.
pub fn is_record(bytes: &&[u8]) -> bool {
    matches!(bytes, [kind, 0xfe, 0xff | 0xfd, 0, ..] if CONTENT_TYPES.contains(kind))
        && bytes.len() > 13
}

pub fn read(bytes: &[u8], hello: &mut Hello, reading: &mut Reading) {
    reading.recognise(App::Dtls);
    let (mut records, mut has_hello) = (Cursor(bytes), false);
    while let Some((kind, epoch, mut body)) = record(&mut records) {
        while let (HANDSHAKE, 0, Some((header, at, part))) = (kind, epoch, fragment(&mut body)) {
            if header[0] == CLIENT_HELLO {
                // A DTLS message starts with the same four bytes as one of TLS.
                hello.push(App::Dtls, 0, header, reading);
                hello.push(App::Dtls, 4 + at, part, reading);
                has_hello = true;
            }
        }
    }
    if !has_hello {
        reading.miss();
    }
}

fn record<'a>(records: &mut Cursor<'a>) -> Option<(u8, u16, Cursor<'a>)> {
    let (kind, _version, epoch) = (records.u8()?, records.u16()?, records.u16()?);
    let _sequence = records.take(6)?;
    Some((kind, epoch, Cursor(records.counted(2)?)))
}

/// The message's type and length, and this fragment's offset and bytes.
fn fragment<'a>(body: &mut Cursor<'a>) -> Option<(&'a [u8], u64, &'a [u8])> {
    let (header, _sequence) = (body.take(4)?, body.u16()?);
    Some((header, body.number(3)?, body.counted(3)?))
}

//! DNS: a header that holds together, and the first name after it (RFC 1035).

use super::Guess;
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

const HEADER: usize = 12;
const LONGEST_NAME: usize = 255;

/// Over TCP a message follows its length.
pub fn read_stream(bytes: &[u8], reading: &mut Reading) -> Guess {
    let mut rest = Cursor(bytes);
    match rest.u16().map(usize::from) {
        Some(len) => read(rest.take_up_to(len), len, reading),
        None => Guess::Maybe,
    }
}

/// Names the flow if `bytes` start a message of `len` bytes.
pub fn read(bytes: &[u8], len: usize, reading: &mut Reading) -> Guess {
    let (mut rest, mut name) = (Cursor(bytes), [0; LONGEST_NAME]);
    let mut name_len = 0;
    let guess = Guess::of(|| {
        Some(
            len > HEADER
                && is_header(&mut rest, len)?
                && read_name(&mut rest, &mut name, &mut name_len)?
                && is_type_and_class(&mut rest)?
                && !is_netbios(&name[..name_len]),
        )
    });
    match guess {
        Guess::Yes => reading.conclude(App::Dns, Some(&name[..name_len])),
        Guess::Maybe if bytes.len() == len => return Guess::No,
        _ => {}
    }
    guess
}

fn is_header(rest: &mut Cursor, len: usize) -> Option<bool> {
    const RESERVED: u16 = 0x0040;
    const TRUNCATED: u16 = 0x0200;
    let (_id, flags) = (rest.u16()?, rest.u16()?);
    // A query, a notification or an update.
    if !matches!(flags >> 11 & 0xf, 0 | 4 | 5) || flags & RESERVED != 0 {
        return Some(false);
    }
    let mut count = || rest.u16().map(usize::from);
    let (questions, answers) = (count()?, count()?);
    // Multicast DNS asks many questions at once, and answers without repeating any.
    if questions > 64 || questions + answers == 0 {
        return Some(false);
    }
    let shortest = HEADER + 5 * questions + 11 * (answers + count()? + count()?);
    Some(shortest <= len || flags & TRUNCATED != 0 && questions == 1)
}

/// Writes the labels with a dot after each. The first name has nothing to point back to.
fn read_name(rest: &mut Cursor, name: &mut [u8], name_len: &mut usize) -> Option<bool> {
    loop {
        let len = usize::from(rest.u8()?);
        if len == 0 || len > 63 || *name_len + len >= name.len() {
            return Some(len == 0);
        }
        name[*name_len..][..len].copy_from_slice(rest.take(len)?);
        name[*name_len + len] = b'.';
        *name_len += len + 1;
    }
}

/// Multicast DNS has a flag in the top bit of the class.
fn is_type_and_class(rest: &mut Cursor) -> Option<bool> {
    Some(rest.u16()? != 0 && matches!(rest.u16()? & 0x7fff, 1 | 3 | 4 | 254 | 255))
}

/// NetBIOS borrows the format, and spells its names in 32 letters from A to P.
fn is_netbios(name: &[u8]) -> bool {
    name.get(32) == Some(&b'.') && name[..32].iter().all(|byte| (b'A'..=b'P').contains(byte))
}

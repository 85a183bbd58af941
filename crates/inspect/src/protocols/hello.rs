//! The server name in a ClientHello, which TLS, DTLS and QUIC all carry (RFC 8446, RFC 6066).

use crate::App;
use crate::cursor::Cursor;
use crate::reassembly::Reassembly;
use crate::session::Reading;

pub const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: u16 = 0;
const HOST_NAME: u8 = 0;
/// The name is sought this far into the message.
const LONGEST: u64 = 64 << 10;
/// Every piece has the extensions walked again, so this bounds the time that a piece can cost.
const MAX_EXTENSIONS: usize = 256;

/// A ClientHello on its way in. It is kept only if its first piece does not reach the name.
#[derive(Default)]
pub struct Hello {
    order: Reassembly,
    /// The message so far, from its type and its 24-bit length.
    message: Vec<u8>,
}

impl Hello {
    /// Takes the bytes at offset `at` of the handshake of `app`.
    pub fn push(&mut self, app: App, at: u64, bytes: &[u8], reading: &mut Reading) {
        if at == 0 && self.order.next() == 0 && conclude(app, bytes, reading) || at > LONGEST {
            return;
        }
        let known = self.message.len();
        (self.order).push(at, bytes, |bytes| self.message.extend_from_slice(bytes));
        if self.message.len() > known {
            conclude(app, &self.message, reading);
        }
    }

    /// Takes the bytes that come next.
    pub fn append(&mut self, app: App, bytes: &[u8], reading: &mut Reading) {
        self.push(app, self.order.next(), bytes, reading);
    }

    pub fn memory(&self) -> usize {
        self.order.memory() + self.message.capacity()
    }
}

/// True if `message` is enough to decide on.
fn conclude(app: App, message: &[u8], reading: &mut Reading) -> bool {
    let mut rest = Cursor(message);
    let (Some(kind), Some(len)) = (rest.u8(), rest.number(3)) else {
        return false;
    };
    if kind != CLIENT_HELLO {
        reading.give_up();
        return true;
    }
    let len = len.min(LONGEST) as usize;
    let body = rest.take_up_to(len);
    let name = server_name(Cursor(body), app == App::Dtls);
    let is_decided = name.is_some() || body.len() == len;
    if is_decided {
        reading.conclude(app, name);
    }
    is_decided
}

fn server_name(mut body: Cursor<'_>, has_cookie: bool) -> Option<&[u8]> {
    let (_version, _random, _session) = (body.u16()?, body.take(32)?, body.counted(1)?);
    if has_cookie {
        body.counted(1)?;
    }
    let (_ciphers, _compressions, _extensions) = (body.counted(2)?, body.counted(1)?, body.u16()?);
    for _ in 0..MAX_EXTENSIONS {
        let (kind, mut data) = (body.u16()?, Cursor(body.counted(2)?));
        if kind == SERVER_NAME {
            let mut list = Cursor(data.counted(2)?);
            let mut names = std::iter::from_fn(|| Some((list.u8()?, list.counted(2)?)));
            return names.find_map(|(kind, name)| (kind == HOST_NAME).then_some(name));
        }
    }
    None
}

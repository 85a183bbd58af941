//! QUIC: a client's Initial packets are sealed with keys that anyone can derive from their header,
//! and carry the ClientHello in any order (RFC 9000, RFC 9001 and RFC 9369).

use std::ops::Range;

use ring::aead::{self, Aad, LessSafeKey, Nonce, quic::HeaderProtectionKey};
use ring::hkdf::{self, KeyType, Prk};

use super::hello::Hello;
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

const LONGEST_ID: u8 = 20;

struct Version {
    salt: &'static [u8; 20],
    /// What the labels of its keys start with.
    label: &'static [u8],
    /// The packet type of an Initial.
    initial: u8,
}

impl Version {
    fn numbered(number: u32) -> Option<Self> {
        let (salt, label, initial): (_, &[u8], _) = match number {
            1 => (
                b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a",
                b"quic ",
                0,
            ),
            0x6b33_43cf => (
                b"\x0d\xed\xe3\xde\xf7\x00\xa6\xdb\x81\x93\x81\xbe\x6e\x26\x9d\xcb\xf9\xbd\x2e\xd9",
                b"quicv2 ",
                1,
            ),
            // Drafts 29 to 32.
            0xff00_001d..=0xff00_0020 => (
                b"\xaf\xbf\xec\x28\x99\x93\xd2\x4c\x9e\x97\x86\xf1\x9c\x61\x11\xe0\x43\x90\xa8\x99",
                b"quic ",
                0,
            ),
            _ => return None,
        };
        Some(Self {
            salt,
            label,
            initial,
        })
    }
}

/// Other drafts, and Google's and Meta's own versions, are recognised but not opened.
pub fn has_long_header(bytes: &[u8]) -> bool {
    let [0x80..=0xff, a, b, c, d, ..=LONGEST_ID, _, ..] = *bytes else {
        return false;
    };
    Version::numbered(u32::from_be_bytes([a, b, c, d])).is_some()
        || matches!(
            [a, b, c, d],
            [0xff, 0, 0, 1..=34] | [b'Q' | b'T', b'0', b'5', b'0' | b'1'] | [0xfa, 0xce, 0xb0, _]
        )
}

/// Reads the packets of one datagram.
pub fn read(bytes: &[u8], keys: &mut Keys, hello: &mut Hello, reading: &mut Reading) {
    reading.recognise(App::Quic);
    let mut scratch = std::mem::take(reading.scratch);
    let (mut rest, mut opened) = (Cursor(bytes), false);
    while let Some(packet) = Initial::next(&mut rest)
        && reading.is_naming()
    {
        let Some(place) = keys.open(&packet, &mut scratch) else {
            continue;
        };
        let mut frames = Cursor(&scratch[place]);
        while let Some((at, part)) = next_crypto(&mut frames) {
            hello.push(App::Quic, at, part, reading);
            opened = true;
        }
    }
    *reading.scratch = scratch;
    if !opened {
        reading.miss();
    }
}

struct Initial<'a> {
    version: Version,
    destination: &'a [u8],
    bytes: &'a [u8],
    /// Where the packet number starts.
    sealed: usize,
}

impl<'a> Initial<'a> {
    /// Passes over other packets that have a length. One without it ends the datagram.
    fn next(rest: &mut Cursor<'a>) -> Option<Self> {
        let (start, version, destination) = loop {
            let start = rest.0;
            let (first, version) = (rest.u8()?, Version::numbered(rest.u32()?)?);
            let (destination, _source) = (rest.counted(1)?, rest.counted(1)?);
            // Every version numbers Initial, 0-RTT, Handshake and Retry in a circle.
            match (first >> 7, (first >> 4).wrapping_sub(version.initial) & 3) {
                (1, 0) => break (start, version, destination),
                (1, 1 | 2) => counted(rest)?,
                _ => return None,
            };
        };
        let (_token, payload) = (counted(rest)?, counted(rest)?);
        let bytes = &start[..start.len() - rest.0.len()];
        Some(Self {
            version,
            destination,
            bytes,
            sealed: bytes.len() - payload.len(),
        })
    }
}

/// The keys that last opened a packet. They come from the first destination that the client
/// chose, which its later packets no longer show, or from the one that a Retry gave it.
#[derive(Default)]
pub struct Keys(Option<Box<Secrets>>);

struct Secrets {
    header: HeaderProtectionKey,
    payload: LessSafeKey,
    iv: [u8; 12],
    /// One more than the largest packet number that they have opened.
    expected: u64,
}

impl Keys {
    /// Decrypts into `out`, and returns where the frames are.
    fn open(&mut self, packet: &Initial, out: &mut Vec<u8>) -> Option<Range<usize>> {
        if let Some(frames) = self.0.as_mut().and_then(|known| known.open(packet, out)) {
            return Some(frames);
        }
        let mut derived = Secrets::derive(packet)?;
        let frames = derived.open(packet, out)?;
        self.0 = Some(Box::new(derived));
        Some(frames)
    }

    pub fn memory(&self) -> usize {
        self.0.as_ref().map_or(0, |_| size_of::<Secrets>())
    }
}

impl Secrets {
    fn derive(packet: &Initial) -> Option<Self> {
        let Version { salt, label, .. } = packet.version;
        let initial = hkdf::Salt::new(hkdf::HKDF_SHA256, salt).extract(packet.destination);
        let client = expand::<32>(&initial, b"client ", b"in")?;
        let client = Prk::new_less_safe(hkdf::HKDF_SHA256, &client);
        let key = expand::<16>(&client, label, b"key")?;
        let header = expand::<16>(&client, label, b"hp")?;
        Some(Self {
            header: HeaderProtectionKey::new(&aead::quic::AES_128, &header).ok()?,
            payload: LessSafeKey::new(aead::UnboundKey::new(&aead::AES_128_GCM, &key).ok()?),
            iv: expand(&client, label, b"iv")?,
            expected: 0,
        })
    }

    fn open(&mut self, packet: &Initial, out: &mut Vec<u8>) -> Option<Range<usize>> {
        let sample = packet.bytes.get(packet.sealed + 4..packet.sealed + 20)?;
        let mask = self.header.new_mask(sample).ok()?;
        out.clear();
        out.extend_from_slice(packet.bytes);
        out[0] ^= mask[0] & 0x0f;
        let number_len = usize::from(out[0] & 3) + 1;
        let (header, payload) = out.split_at_mut(packet.sealed + number_len);
        let mut low = 0;
        for (byte, mask) in header[packet.sealed..].iter_mut().zip(&mask[1..]) {
            *byte ^= mask;
            low = low << 8 | u64::from(*byte);
        }
        let (number, mut nonce) = (packet_number(low, number_len, self.expected), self.iv);
        (nonce[4..].iter_mut().zip(number.to_be_bytes())).for_each(|(iv, byte)| *iv ^= byte);
        let (nonce, start) = (Nonce::assume_unique_for_key(nonce), header.len());
        let frames = (self.payload).open_in_place(nonce, Aad::from(header), payload);
        let len = frames.ok()?.len();
        self.expected = self.expected.max(number + 1);
        Some(start..start + len)
    }
}

/// The number nearest `expected` that ends in the `len` bytes of `low` (RFC 9000, section 17.1).
fn packet_number(low: u64, len: usize, expected: u64) -> u64 {
    let window = 1 << (8 * len);
    let least = (expected + 1).saturating_sub(window / 2);
    least + low.wrapping_sub(least) % window
}

/// TLS 1.3's HKDF-Expand-Label, with a label in two parts and no context.
fn expand<const N: usize>(secret: &Prk, prefix: &[u8], name: &[u8]) -> Option<[u8; N]> {
    struct Len(usize);
    impl KeyType for Len {
        fn len(&self) -> usize {
            self.0
        }
    }
    let lengths = [0, N as u8, (6 + prefix.len() + name.len()) as u8];
    let info = [&lengths[..], b"tls13 ", prefix, name, &[0]];
    let mut out = [0; N];
    secret.expand(&info, Len(N)).ok()?.fill(&mut out).ok()?;
    Some(out)
}

/// The offset and bytes of the next CRYPTO frame.
fn next_crypto<'a>(frames: &mut Cursor<'a>) -> Option<(u64, &'a [u8])> {
    loop {
        match frames.u8()? {
            // Padding and ping.
            0 | 1 => {}
            // An acknowledgement: two numbers a range, and three more with ECN.
            kind @ (2 | 3) => {
                let (_largest, _delay, ranges) =
                    (varint(frames)?, varint(frames)?, varint(frames)?);
                for _ in 0..1 + 2 * ranges + 3 * u64::from(kind - 2) {
                    varint(frames)?;
                }
            }
            6 => return Some((varint(frames)?, counted(frames)?)),
            _ => return None,
        }
    }
}

fn varint(rest: &mut Cursor) -> Option<u64> {
    let width = 1 << (rest.0.first()? >> 6);
    Some(rest.number(width)? & u64::MAX >> (66 - 8 * width))
}

fn counted<'a>(rest: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let len = varint(rest)?;
    rest.take(len.try_into().ok()?)
}

//! HTTP/1: the host of a request, and where each message's body and its chunks lie (RFC 9112).
//!
//! It is read a line at a time as it comes, so a head of any size costs no memory, and one whose
//! end was lost still gives its host.

use super::Guess;
use super::body::{Bodies, Coding};
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

/// All that matters of a line is at its start.
const KEPT_OF_LINE: usize = 1024;
const LONGEST_METHOD: usize = 16;

/// A status line, or any method before a path or a URL.
pub fn opens(bytes: &[u8]) -> Guess {
    let letters = bytes.iter().take(LONGEST_METHOD);
    let targets: [&[u8]; _] = [b" /", b" http://", b" https://", b" * HTTP/1."];
    let request = match letters.take_while(|byte| byte.is_ascii_uppercase()).count() {
        0 if !bytes.is_empty() => return Guess::No,
        len @ 3.. => Guess::starts(&bytes[len..], &targets),
        len if len == bytes.len() => Guess::Maybe,
        _ => Guess::No,
    };
    request.max(Guess::starts(bytes, &[b"HTTP/1.", b"CONNECT "]))
}

/// The requests that await a response. One to HEAD has the headers of a body, but no body.
#[derive(Default)]
pub struct Requests {
    /// A bit for each, the oldest lowest, set if it was HEAD.
    heads: u64,
    len: u32,
}

impl Requests {
    fn push(&mut self, is_head: bool) {
        if self.len < u64::BITS {
            self.heads |= u64::from(is_head) << self.len;
            self.len += 1;
        }
    }

    fn pop_is_head(&mut self) -> bool {
        let is_head = self.heads & 1 != 0;
        (self.heads, self.len) = (self.heads >> 1, self.len.saturating_sub(1));
        is_head
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expect {
    #[default]
    StartLine,
    Header,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    Trailer,
}

/// What a message's head has said so far.
#[derive(Default)]
struct Head {
    /// `None` in a request.
    status: Option<u64>,
    length: Option<u64>,
    is_chunked: bool,
    /// The host in a proxy request's target, for want of a Host header.
    authority: Option<Box<[u8]>>,
}

#[derive(Default)]
pub struct Http {
    expect: Expect,
    /// The start of a line whose end has not come.
    line: Vec<u8>,
    head: Head,
    bodies: Bodies,
}

impl Http {
    /// Reads the next bytes of one side. Where they stop being HTTP, it gives back the rest.
    pub fn read<'a>(
        &mut self,
        bytes: &'a [u8],
        requests: &mut Requests,
        reading: &mut Reading,
    ) -> Result<(), &'a [u8]> {
        let mut rest = Cursor(bytes);
        while !rest.0.is_empty() && reading.is_wanted() {
            if let Expect::Body(left) | Expect::Chunk(left) = &mut self.expect {
                let part = rest.take_up_to((*left).try_into().unwrap_or(usize::MAX));
                *left -= part.len() as u64;
                self.bodies.read(part, reading);
                match self.expect {
                    Expect::Body(0) => self.end_message(reading),
                    Expect::Chunk(0) => self.expect = Expect::ChunkSize,
                    _ => {}
                }
                continue;
            }
            let end = memchr::memchr(b'\n', rest.0);
            let part = rest.take_up_to(end.map_or(usize::MAX, |end| end + 1));
            if self.expect != Expect::ChunkSize {
                reading.scan(part);
            }
            let mut held = std::mem::take(&mut self.line);
            let mut line = &part[..part.len().min(KEPT_OF_LINE - held.len())];
            if end.is_none() || !held.is_empty() {
                held.extend_from_slice(line);
                line = &held;
            }
            if end.is_some() {
                self.read_line(line.trim_ascii_end(), requests, reading)
                    .ok_or(rest.0)?;
                continue;
            }
            if self.expect == Expect::StartLine {
                match opens(line) {
                    Guess::No if line != b"\r" => return Err(rest.0),
                    // A capture may hold no more of the message than this.
                    Guess::Yes => reading.recognise(App::Http),
                    _ => {}
                }
            }
            self.line = held;
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        line: &[u8],
        requests: &mut Requests,
        reading: &mut Reading,
    ) -> Option<()> {
        match (self.expect, line.is_empty()) {
            (Expect::StartLine, false) => self.read_start(line, requests, reading)?,
            (Expect::Header, false) => self.read_header(line, reading),
            (Expect::Header, true) => self.end_head(requests, reading),
            (Expect::ChunkSize, false) => {
                let size = line.split(|&byte| byte == b';').next()?;
                self.expect = match number(size, 16)? {
                    0 => Expect::Trailer,
                    size => Expect::Chunk(size),
                };
            }
            (Expect::Trailer, true) => self.end_message(reading),
            _ => {}
        }
        Some(())
    }

    fn read_start(
        &mut self,
        line: &[u8],
        requests: &mut Requests,
        reading: &mut Reading,
    ) -> Option<()> {
        let mut words = line.splitn(3, |&byte| byte == b' ');
        let (first, second, third) = (words.next()?, words.next()?, words.next());
        if opens(line) != Guess::Yes {
            return None;
        }
        if first.starts_with(b"HTTP/") {
            self.head.status = Some(number(second, 10)?);
            reading.recognise(App::Http);
            reading.give_up();
        } else {
            // A line that was too long to keep has lost its version.
            let is_cut = line.len() >= KEPT_OF_LINE - 1;
            if !is_cut && memchr::memmem::rfind(third?, b"HTTP/1.").is_none() {
                return None;
            }
            reading.recognise(App::Http);
            requests.push(first == b"HEAD");
            let mut parts = second.split(|byte| b"/?".contains(byte));
            self.head.authority = match first {
                b"CONNECT" => Some(second.into()),
                _ if second.starts_with(b"http") => parts.nth(2).map(Box::from),
                _ => None,
            };
        }
        self.expect = Expect::Header;
        Some(())
    }

    fn read_header(&mut self, line: &[u8], reading: &mut Reading) {
        let value = |name: &[u8]| {
            let (start, value) = line.split_at_checked(name.len())?;
            start.eq_ignore_ascii_case(name).then(|| value.trim_ascii())
        };
        if let Some(host) = value(b"host:") {
            reading.conclude(App::Http, Some(without_port(host)));
        } else if let Some(length) = value(b"content-length:") {
            self.head.length = number(length, 10);
        } else if let Some(codings) = value(b"transfer-encoding:").or(value(b"content-encoding:")) {
            for coding in codings.split(|&byte| byte == b',') {
                let is = |name: &[u8]| coding.trim_ascii().eq_ignore_ascii_case(name);
                self.head.is_chunked |= is(b"chunked");
                if is(b"gzip") || is(b"x-gzip") {
                    self.bodies.coding = Coding::Gzip;
                } else if is(b"deflate") {
                    self.bodies.coding = Coding::Deflate;
                }
            }
        }
    }

    fn end_head(&mut self, requests: &mut Requests, reading: &mut Reading) {
        let head = std::mem::take(&mut self.head);
        reading.conclude(App::Http, head.authority.as_deref().map(without_port));
        let has_body = match head.status {
            None => true,
            Some(..200) => false,
            Some(status) => !requests.pop_is_head() && !matches!(status, 204 | 304),
        };
        match (has_body, head.is_chunked, head.length, head.status) {
            (true, true, ..) => self.expect = Expect::ChunkSize,
            (true, _, Some(length @ 1..), _) => self.expect = Expect::Body(length),
            // A response without a length lasts until the connection closes.
            (true, _, None, Some(_)) => self.expect = Expect::Body(u64::MAX),
            _ => self.end_message(reading),
        }
    }

    fn end_message(&mut self, reading: &mut Reading) {
        self.bodies.end();
        self.expect = Expect::StartLine;
        reading.end_text();
    }

    pub fn memory(&self) -> usize {
        let authority = self.head.authority.as_ref().map_or(0, |bytes| bytes.len());
        size_of::<Self>() + self.line.capacity() + authority + self.bodies.memory()
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(digits.trim_ascii()).ok()?, radix).ok()
}

/// An IPv6 address loses its brackets too.
fn without_port(authority: &[u8]) -> &[u8] {
    let host = authority
        .rsplit(|&byte| byte == b'@')
        .next()
        .unwrap_or(authority);
    let (host, end) = host
        .strip_prefix(b"[")
        .map_or((host, b':'), |host| (host, b']'));
    &host[..memchr::memchr(end, host).unwrap_or(host.len())]
}

//! HTTP/1: the host of a request, and where each message's body and its chunks lie (RFC 9112).
//!
//! It is read a line at a time as it comes, so a head of any size costs no memory, and one whose
//! end was lost still gives its host.

use super::Guess;
use super::body::{Bodies, Coding};
use super::requests::{Method, Requests};
use crate::App;
use crate::cursor::Cursor;
use crate::session::Reading;

/// All that matters of a line is at its start.
const KEPT_OF_LINE: usize = 1024;
/// The longest that is registered is UPDATEREDIRECTREF.
const LONGEST_METHOD: usize = 17;

/// A status line, or any method before a path or a URL. One empty line may come first.
pub fn opens(bytes: &[u8]) -> Guess {
    let bytes = match bytes {
        [b'\r'] => return Guess::Maybe,
        [b'\r', b'\n', rest @ ..] => rest,
        _ => bytes,
    };
    let is_letter = |byte: &&u8| byte.is_ascii_uppercase() || **byte == b'-' && bytes[0] != b'-';
    let letters = bytes.iter().take(LONGEST_METHOD);
    let targets: [&[u8]; _] = [b" /", b" http://", b" https://", b" * HTTP/1."];
    let request = match letters.take_while(is_letter).count() {
        0 if !bytes.is_empty() => return Guess::No,
        len @ 3.. => Guess::starts(&bytes[len..], &targets),
        len if len == bytes.len() => Guess::Maybe,
        _ => Guess::No,
    };
    request.max(Guess::starts(bytes, &[b"HTTP/1.", b"CONNECT "]))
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
    /// If there are transfer codings, whether the last is `chunked`.
    is_chunked: Option<bool>,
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
                    Guess::No => return Err(rest.0),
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
            requests.push(Method::named(first));
            // A target that names a host overrules the Host header.
            let authority = match first {
                b"CONNECT" => Some(second),
                _ if second.starts_with(b"/") => None,
                _ => second.split(|byte| b"/?#".contains(byte)).nth(2),
            };
            if let Some(authority) = authority {
                reading.conclude(App::Http, Some(without_port(authority)));
            }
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
            // Joining repeated headers leaves a list of the same number.
            self.head.length = items(length).next().and_then(|first| number(first, 10));
        } else if let Some(codings) = value(b"transfer-encoding:") {
            let last = items(codings).next_back();
            self.head.is_chunked = last.map(|last| last.eq_ignore_ascii_case(b"chunked"));
            self.note_codings(codings);
        } else if let Some(codings) = value(b"content-encoding:") {
            self.note_codings(codings);
        }
    }

    fn note_codings(&mut self, codings: &[u8]) {
        let known = items(codings).filter_map(Coding::named).next_back();
        self.bodies.coding = known.unwrap_or(self.bodies.coding);
    }

    /// Decides where the body ends, in the order of section 6.3.
    fn end_head(&mut self, requests: &mut Requests, reading: &mut Reading) {
        const UNTIL_CLOSED: Expect = Expect::Body(u64::MAX);
        let head = std::mem::take(&mut self.head);
        reading.conclude(App::Http, None);
        let answered = head
            .status
            .filter(|&status| status >= 200)
            .map(|_| requests.pop());
        self.expect = match (head.status, answered, head.is_chunked, head.length) {
            (Some(200..300), Some(Method::Connect), ..) => UNTIL_CLOSED,
            (Some(..200 | 204 | 304), ..) | (_, Some(Method::Head), ..) => {
                return self.end_message(reading);
            }
            (.., Some(true), _) => Expect::ChunkSize,
            (.., None, Some(length @ 1..)) => Expect::Body(length),
            (Some(_), _, Some(false), _) | (Some(_), .., None) => UNTIL_CLOSED,
            _ => return self.end_message(reading),
        };
    }

    fn end_message(&mut self, reading: &mut Reading) {
        self.bodies.end();
        self.expect = Expect::StartLine;
        reading.end_text();
    }

    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.line.capacity() + self.bodies.memory()
    }
}

/// The elements of a header's list, which may have empty ones.
fn items(list: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    let items = list.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    items.filter(|item| !item.is_empty())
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

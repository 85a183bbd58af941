//! What the generated connections carry, and the patterns that are looked for in it.

use std::io::Write;

use fairwire_inspect::Pattern;
use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};

/// The payload of a full TCP segment.
pub const SEGMENT: usize = 1460;

const WORDS: usize = 2_000;
const RESPONSES: usize = 400;
/// Planted in some bodies, for the patterns to find.
const PLANTED: [&str; 2] = ["<script>eval(unescape(", "token=0123456789abcdef"];

/// The patterns that the harness looks for unless it is given others.
pub fn patterns() -> Vec<Pattern> {
    let literals = ["/etc/passwd", "cmd.exe", "union select", "eval(unescape("];
    let expressions = ["token=[0-9a-f]{16}", "(?i)<iframe[^>]{0,8}hidden"];
    let literals = literals.map(|text| Pattern::Literal(text.into()));
    let expressions = expressions.map(|text| Pattern::Regex(text.into()));
    literals.into_iter().chain(expressions).collect()
}

/// What a connection's responses hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Bytes that need no decoding.
    Binary,
    /// Those, plain text, and chunked and gzipped text.
    Mixed,
}

/// Whole HTTP responses, shortest first.
pub struct Library {
    binary: Vec<Vec<u8>>,
    mixed: Vec<Vec<u8>>,
}

impl Library {
    pub fn new(rng: &mut Rng) -> Self {
        let word = |_| (0..rng.usize(2..10)).map(|_| rng.lowercase()).collect();
        let words: Vec<String> = (0..WORDS).map(word).collect();
        let (mut binary, mut mixed) = (Vec::new(), Vec::new());
        for index in 0..RESPONSES {
            // From 200 bytes to 50 kB, evenly on a logarithmic scale.
            let len = (200.0 * 250f64.powf(index as f64 / RESPONSES as f64)) as usize;
            let noise: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
            binary.push(plain("application/octet-stream", &noise));
            mixed.push(match index % 4 {
                0 => gzipped(&text(&words, 3 * len, rng)),
                1 => plain("text/html", &text(&words, len, rng)),
                _ => plain("image/jpeg", &noise),
            });
        }
        mixed.sort_by_key(Vec::len);
        Self { binary, mixed }
    }

    /// A response that fits in `segments`, which is at least one.
    pub fn response(&self, kind: Kind, segments: usize, rng: &mut Rng) -> &[u8] {
        let responses = match kind {
            Kind::Binary => &self.binary,
            Kind::Mixed => &self.mixed,
        };
        let fitting = responses.partition_point(|response| response.len() <= segments * SEGMENT);
        &responses[rng.usize(..fitting)]
    }
}

fn text(words: &[String], len: usize, rng: &mut Rng) -> Vec<u8> {
    let mut text = String::new();
    while text.len() < len {
        // Word frequencies fall off as in a language, so the text compresses like one.
        text += &words[(words.len() as f64).powf(rng.f64()) as usize - 1];
        text.push(' ');
    }
    text += PLANTED.get(rng.usize(..40)).unwrap_or(&"");
    text.into_bytes()
}

fn plain(content_type: &str, body: &[u8]) -> Vec<u8> {
    let len = body.len();
    let head =
        format!("HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nContent-Length: {len}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

fn gzipped(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let packed = encoder.write_all(body).and_then(|()| encoder.finish());
    let mut response = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\
        Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
        .to_vec();
    let packed = packed.expect("a vector takes any write");
    for chunk in packed.chunks(4096).chain([&[][..]]) {
        response.extend(format!("{:x}\r\n", chunk.len()).bytes());
        response.extend(chunk);
        response.extend(b"\r\n");
    }
    response
}

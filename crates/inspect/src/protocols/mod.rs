//! One file a protocol, and the choice among them at the start of a TCP stream.

pub mod bittorrent;
mod body;
pub mod dns;
pub mod dtls;
pub mod hello;
mod http;
pub mod ntp;
pub mod quic;
mod requests;
pub mod rtp;
pub mod sip;
mod ssh;
pub mod stun;
mod tls;
pub mod wireguard;

use crate::App;
use crate::session::Reading;
use http::Http;
pub use requests::Requests;
use tls::Tls;

/// Whether bytes are the start of some protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guess {
    No,
    /// They end too soon to say.
    Maybe,
    Yes,
}

impl Guess {
    /// From a test that gives `None` when it runs out of bytes.
    fn of(test: impl FnOnce() -> Option<bool>) -> Self {
        test().map_or(Self::Maybe, |is| if is { Self::Yes } else { Self::No })
    }

    /// Whether `bytes` start with any of `words`.
    #[inline]
    fn starts(bytes: &[u8], words: &[&[u8]]) -> Self {
        let guess = |word: &&[u8]| match bytes.iter().zip(*word).all(|(a, b)| a == b) {
            false => Self::No,
            true if bytes.len() < word.len() => Self::Maybe,
            true => Self::Yes,
        };
        words.iter().map(guess).max().unwrap_or(Self::No)
    }
}

/// Reads one side of a TCP connection, in order.
pub enum Reader {
    /// Tries each segment as the start of a protocol. It holds those too short to tell.
    Seeking(Vec<u8>),
    Tls(Box<Tls>),
    Http(Box<Http>),
}

impl Default for Reader {
    fn default() -> Self {
        Self::Seeking(Vec::new())
    }
}

impl Reader {
    pub fn read(&mut self, bytes: &[u8], requests: &mut Requests, reading: &mut Reading) {
        match self {
            Self::Seeking(held) if held.is_empty() => {
                if self.begin(bytes, requests, reading) == Guess::No {
                    reading.scan(bytes);
                    reading.miss();
                }
            }
            Self::Seeking(held) => {
                let mut joined = std::mem::take(held);
                let len = joined.len();
                joined.extend_from_slice(bytes);
                if self.begin(&joined, requests, reading) == Guess::No {
                    reading.scan(&joined[..len]);
                    self.read(bytes, requests, reading);
                }
            }
            Self::Tls(tls) => {
                reading.scan(bytes);
                tls.read(bytes, reading);
                if !reading.is_naming() {
                    *self = Self::default();
                }
            }
            Self::Http(http) => {
                if let Err(rest) = http.read(bytes, requests, reading) {
                    reading.scan(rest);
                    reading.miss();
                    *self = Self::default();
                }
            }
        }
    }

    /// Reads `bytes` as the start of a stream. They are left untouched if the answer is no.
    fn begin(&mut self, bytes: &[u8], requests: &mut Requests, reading: &mut Reading) -> Guess {
        let mut best = Guess::No;
        let mut is = |guess: Guess| {
            best = best.max(guess);
            guess == Guess::Yes
        };
        if is(http::opens(bytes)) {
            *self = Self::Http(Box::default());
            self.read(bytes, requests, reading);
            return Guess::Yes;
        }
        if reading.is_naming() {
            if is(tls::opens(bytes)) {
                *self = Self::Tls(Box::default());
                self.read(bytes, requests, reading);
                return Guess::Yes;
            }
            if is(ssh::opens(bytes)) {
                reading.conclude(App::Ssh, None);
            } else if is(bittorrent::opens(bytes)) {
                reading.conclude(App::BitTorrent, None);
            } else if is(sip::opens(bytes)) {
                reading.conclude(App::Sip, None);
            } else if is(stun::opens_stream(bytes)) {
                reading.conclude(App::Stun, None);
            } else {
                is(dns::read_stream(bytes, reading));
            }
        }
        match best {
            Guess::Yes => reading.scan(bytes),
            Guess::Maybe => *self = Self::Seeking(bytes.to_vec()),
            Guess::No => {}
        }
        best
    }

    /// Starts afresh, at a gap or at the end of the stream.
    pub fn interrupt(&mut self, reading: &mut Reading) {
        if let Self::Seeking(held) = std::mem::take(self)
            && !held.is_empty()
        {
            reading.scan(&held);
        }
        reading.end_text();
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Seeking(held) => held.capacity(),
            Self::Tls(tls) => tls.memory(),
            Self::Http(http) => http.memory(),
        }
    }
}

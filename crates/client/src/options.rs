//! What a client chooses when it connects.

use std::path::PathBuf;
use std::time::Duration;

/// The way through the daemon's link.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Direction {
    /// Out of the second interface of `between`.
    Down,
    /// Out of the first interface of `between`, or that of `egress`.
    #[default]
    Up,
}

/// Where to connect, and what to ask for.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Options {
    pub(crate) socket: PathBuf,
    pub(crate) class: String,
    pub(crate) direction: Direction,
    pub(crate) capacity: usize,
    pub(crate) max_len: Option<u32>,
    pub(crate) timeout: Duration,
}

impl Options {
    /// Where a daemon listens, unless its configuration says otherwise.
    pub const DEFAULT_SOCKET: &str = "/run/fairwire/clients.sock";
    /// The size of the mailbox, unless [`capacity`](Self::capacity) says otherwise.
    pub const DEFAULT_CAPACITY: usize = fairwire_arbiter::Options::DEFAULT_CAPACITY;

    /// A client of the class with this name.
    pub fn new(class: impl Into<String>) -> Self {
        Self {
            socket: Self::DEFAULT_SOCKET.into(),
            class: class.into(),
            direction: Direction::default(),
            capacity: Self::DEFAULT_CAPACITY,
            max_len: None,
            timeout: Duration::from_secs(10),
        }
    }

    /// Sets the path of the daemon's socket.
    #[must_use]
    pub fn socket(mut self, path: impl Into<PathBuf>) -> Self {
        self.socket = path.into();
        self
    }

    /// Sets the direction. The default is up.
    #[must_use]
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    /// Sets how many packets the mailbox holds, up to 4,096. It is rounded up to a power of two, and
    /// to 16. As many again can wait in the class, so choose it for the delay that you can bear.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Sets the longest packet, from its Ethernet header on. The default is the daemon's `max_frame`
    /// for grants, and no more than 1,522 bytes for frames.
    #[must_use]
    pub fn max_len(mut self, bytes: u32) -> Self {
        self.max_len = Some(bytes);
        self
    }

    /// Sets how long each step of connecting may take. The default is 10 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

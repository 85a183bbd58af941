//! Waking a worker that has blocked.
//!
//! A worker arms its bell and then looks for work once more. Whoever makes work publishes it and
//! then looks at the bell. Each side has a full fence between its two steps, so one sees the other.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use fairwire_metronome::Event;

use crate::sync::{AtomicBool, fence};

pub(crate) struct Bell {
    armed: AtomicBool,
    event: Event,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            armed: AtomicBool::new(false),
            event: Event::new()?,
        })
    }

    /// Readable once the bell has rung, until it is next armed.
    pub fn waker(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }

    pub fn arm(&self) {
        self.event.clear();
        self.armed.swap(true, SeqCst);
        fence(SeqCst);
    }

    pub fn disarm(&self) {
        if self.armed.load(Relaxed) {
            self.armed.swap(false, SeqCst);
        }
    }

    /// Wakes the first of `bells` that is armed, for work that has just been published.
    pub fn ring_one<'a>(bells: impl IntoIterator<Item = &'a Self>) {
        fence(SeqCst);
        let answers = |bell: &&Self| bell.armed.load(Relaxed) && bell.armed.swap(false, SeqCst);
        if let Some(bell) = bells.into_iter().find(answers) {
            bell.event.raise();
        }
    }
}

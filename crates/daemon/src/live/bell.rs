//! Calls a relay that may be blocked.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use fairwire_metronome::Event;
use rustix::thread::sched_getcpu;

/// One of a relay's wakers. Looking at it costs no system call unless it has been rung.
pub(crate) struct Bell {
    event: Event,
    /// Counts, and not a flag, so that a ring can never leave the descriptor readable unnoticed.
    rung: AtomicU64,
    heard: AtomicU64,
    cpu: AtomicUsize,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            event: Event::new()?,
            rung: AtomicU64::new(0),
            heard: AtomicU64::new(0),
            cpu: AtomicUsize::new(usize::MAX),
        })
    }

    /// Has the relay scan each of its lanes. Returns the number of this ring.
    pub fn ring(&self) -> u64 {
        let number = self.rung.fetch_add(1, Release) + 1;
        self.event.raise();
        number
    }

    /// Whether the relay has polled since ring `number`.
    pub fn was_heard(&self, number: u64) -> bool {
        self.heard.load(Acquire) >= number
    }

    /// The CPU on which it was last answered.
    pub fn cpu(&self) -> usize {
        self.cpu.load(Relaxed)
    }

    /// Whether it has been rung since the last answer. Only the relay's holder calls this.
    #[inline]
    pub fn answer(&self) -> bool {
        let heard = self.heard.load(Relaxed);
        if self.rung.load(Acquire) == heard {
            return false;
        }
        // This is zero if the ringer has yet to write, and the next poll then tries again.
        let count = self.event.clear();
        self.cpu.store(sched_getcpu(), Relaxed);
        self.heard.store(heard + count, Release);
        true
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

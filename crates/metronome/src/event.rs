//! A descriptor that one thread makes readable for another.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, eventfd};

/// An eventfd that never blocks: one of a [`Queue`](crate::Queue)'s wakers, for work that no port
/// announces.
#[derive(Debug)]
pub struct Event(OwnedFd);

impl Event {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self(eventfd(0, flags)?))
    }

    /// Makes it readable.
    pub fn raise(&self) {
        // This fails only if the count is full, and then it is readable already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Makes it unreadable, and returns how often it had been raised.
    pub fn clear(&self) -> u64 {
        let mut count = [0; 8];
        // This fails only if the count is zero.
        let _ = rustix::io::read(&self.0, &mut count);
        u64::from_ne_bytes(count)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

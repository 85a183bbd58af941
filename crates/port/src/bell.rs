//! The eventfd by which a ring's sender wakes its receiver.
//!
//! A memif peer shares it, and may have made it block. So a receiver never reads it, but waits for its
//! edges; and a sender that is stuck on a full counter is set free by the port's own thread.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::fs::{FsWord, fstatfs};
use rustix::io::{ReadWriteFlags, preadv2};

const ANONYMOUS_INODES: FsWord = 0x0904_1934;

pub(crate) struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self(eventfd(0, flags)?))
    }

    /// Refuses files, pipes and sockets, on which a write could wait for good.
    pub fn adopt(fd: OwnedFd) -> io::Result<Self> {
        if fstatfs(&fd)?.f_type != ANONYMOUS_INODES {
            return Err(io::Error::other("a ring's interrupt must be an eventfd"));
        }
        Ok(Self(fd))
    }

    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Whether the counter is full, which no amount of ringing makes it.
    pub fn is_jammed(&self) -> bool {
        let fds = &mut [PollFd::new(&self.0, PollFlags::OUT)];
        poll(fds, Some(&Timespec::default())) == Ok(0)
    }

    /// Empties the counter, without waiting.
    pub fn clear(&self) {
        let mut count = [0; 8];
        let parts = &mut [IoSliceMut::new(&mut count)];
        let _ = preadv2(&self.0, parts, u64::MAX, ReadWriteFlags::NOWAIT);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

//! Frames too long for a ring's slot, moved through the socket many at a time.
#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, OwnedFd};
use std::{mem, ptr};

use fairwire_buffer::{Frame, Offload};
use libc::{iovec, mmsghdr};
use rustix::io::Errno;

use crate::sys::count;

/// The most frames in one call.
pub(super) const BATCH: usize = 16;

/// What the kernel is to keep in one piece. The rest goes into pages, which are easier to find.
pub(crate) const LINEAR: usize = 128;

/// Where a VLAN tag goes in a frame.
pub(super) const TAG_OFFSET: usize = 12;

/// Messages of three parts: the virtio header, the MAC addresses, and the rest.
struct Messages {
    virtio: [[u8; Offload::VIRTIO_LEN]; BATCH],
    parts: [[iovec; 3]; BATCH],
    headers: [mmsghdr; BATCH],
    count: usize,
}

impl Messages {
    fn new() -> Self {
        // SAFETY: the fields are integers and raw pointers, for which zero is valid.
        unsafe { mem::zeroed() }
    }

    /// Adds a message. `self` must not move from here on.
    fn push(&mut self, addresses: *const [u8], rest: *const [u8]) {
        let part = |bytes: *const [u8]| iovec {
            iov_base: bytes as *mut _,
            iov_len: bytes.len(),
        };
        let virtio: *mut [u8] = &raw mut self.virtio[self.count];
        self.parts[self.count] = [part(virtio), part(addresses), part(rest)];
        let header = &mut self.headers[self.count].msg_hdr;
        header.msg_iov = (&raw mut self.parts[self.count]).cast();
        header.msg_iovlen = 3;
        self.count += 1;
    }
}

/// Sends frames from the front, and returns how many. An error belongs to the first.
pub(super) fn send(socket: &OwnedFd, frames: &[Frame]) -> Result<usize, Errno> {
    let mut messages = Messages::new();
    for frame in frames.iter().take(BATCH) {
        messages.virtio[messages.count] = frame.offload().to_virtio(LINEAR.min(frame.len()) as u16);
        messages.push(&[][..], &frame[..]);
    }
    let (headers, len) = (messages.headers.as_mut_ptr(), messages.count as u32);
    // SAFETY: every part points into `messages` or `frames`, and the kernel only reads them.
    count(unsafe { libc::sendmmsg(socket.as_raw_fd(), headers, len, 0) })
}

/// Fills frames from the socket, and returns how many. Each comes with the number of bytes to pass
/// over at `TAG_OFFSET`.
pub(super) fn receive<'a>(
    socket: &OwnedFd,
    frames: impl Iterator<Item = (&'a mut Frame, usize)>,
) -> Result<usize, Errno> {
    let mut messages = Messages::new();
    for (frame, gap) in frames.take(BATCH) {
        let (addresses, rest) = frame.split_at_mut(TAG_OFFSET);
        messages.push(ptr::from_mut(addresses), ptr::from_mut(&mut rest[gap..]));
    }
    let (headers, len) = (messages.headers.as_mut_ptr(), messages.count as u32);
    // SAFETY: every part points into `messages` or into a frame that is borrowed exclusively.
    count(unsafe { libc::recvmmsg(socket.as_raw_fd(), headers, len, 0, ptr::null_mut()) })
}

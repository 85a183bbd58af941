//! Many datagrams to a system call, with runs of equal ones merged into one message.
#![allow(unsafe_code)]

use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::{mem, ptr};

use fairwire_buffer::Frame;
use libc::{c_int, cmsghdr, iovec, mmsghdr};
use rustix::io::Errno;

use crate::sys::count;

/// The most messages that one call receives.
pub(super) const MESSAGES: usize = 32;

/// The most frames that one call sends, which is also the most that older kernels merge.
const FRAMES: usize = 64;

/// The most that a datagram carries over IPv4, merged or not.
const PAYLOAD: usize = 65_507;

/// Room for any message. The odd cache line keeps their starts out of each other's cache sets.
const STRIDE: usize = (64 << 10) + 64;

/// The one control message that is sent or received: the length of each merged datagram.
#[repr(C)]
struct Segment<T> {
    header: cmsghdr,
    size: T,
}

struct Messages<T, const N: usize> {
    headers: [mmsghdr; N],
    parts: [iovec; N],
    segments: [Segment<T>; N],
}

impl<T: Into<i32>, const N: usize> Messages<T, N> {
    fn new() -> Self {
        // SAFETY: the fields are integers and raw pointers, for which zero is valid.
        unsafe { mem::zeroed() }
    }

    /// Gives message `index` its control message. `self` must not move from here on.
    fn attach_segment(&mut self, index: usize) {
        let header = &mut self.headers[index].msg_hdr;
        header.msg_control = (&raw mut self.segments[index]).cast();
        header.msg_controllen = size_of::<Segment<T>>() as _;
    }
}

/// How many frames from the front go in one message, if only those up to `longest` may merge.
pub(super) fn run(frames: &[Frame], longest: usize) -> usize {
    match frames[0].len() {
        len if len == 0 || len > longest => 1,
        len => {
            let alike = frames.iter().take_while(|frame| frame.len() == len);
            alike.take(FRAMES.min(PAYLOAD / len)).count().max(1)
        }
    }
}

/// Sends frames from the front, and returns how many. An error belongs to the first [`run`].
pub(super) fn send(socket: &UdpSocket, frames: &[Frame], longest: usize) -> Result<usize, Errno> {
    let frames = &frames[..frames.len().min(FRAMES)];
    let mut messages = Messages::<u16, FRAMES>::new();
    for (part, frame) in messages.parts.iter_mut().zip(frames) {
        (part.iov_base, part.iov_len) = (frame.as_ptr().cast_mut().cast(), frame.len());
    }
    // How many frames are in the first so many messages.
    let mut ends = [0; FRAMES + 1];
    let (mut first, mut len) = (0, 0);
    while first < frames.len() {
        let run = run(&frames[first..], longest);
        if run > 1 {
            let Segment { header, size } = &mut messages.segments[len];
            header.cmsg_len = (size_of::<cmsghdr>() + size_of::<u16>()) as _;
            (header.cmsg_level, header.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
            *size = frames[first].len() as u16;
            messages.attach_segment(len);
        }
        let header = &mut messages.headers[len].msg_hdr;
        header.msg_iov = (&raw mut messages.parts)
            .cast::<iovec>()
            .wrapping_add(first);
        header.msg_iovlen = run as _;
        (first, len) = (first + run, len + 1);
        ends[len] = first;
    }
    let headers = messages.headers.as_mut_ptr();
    // SAFETY: every pointer is into `messages` or `frames`, and the kernel only reads the frames.
    let sent = count(unsafe { libc::sendmmsg(socket.as_raw_fd(), headers, len as u32, 0) })?;
    Ok(ends[sent])
}

/// Messages that were received and not yet handed on.
pub(super) struct Inbox {
    bytes: Box<[u8]>,
    /// For each, the last first: where its next datagram starts, where it ends, and their length.
    unread: Vec<(usize, usize, usize)>,
}

impl Inbox {
    pub fn new() -> Self {
        Self {
            bytes: vec![0; MESSAGES * STRIDE].into(),
            unread: Vec::with_capacity(MESSAGES),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub fn pop(&mut self) -> Option<&[u8]> {
        let (next, end, size) = self.unread.last_mut()?;
        let datagram = *next..(*next + *size).min(*end);
        *next = datagram.end;
        if next == end {
            self.unread.pop();
        }
        Some(&self.bytes[datagram])
    }

    /// Fills an empty inbox, and returns the number of messages.
    pub fn fill(&mut self, socket: &UdpSocket) -> Result<usize, Errno> {
        let mut messages = Messages::<c_int, MESSAGES>::new();
        for (index, room) in self.bytes.chunks_exact_mut(STRIDE).enumerate() {
            messages.parts[index] = iovec {
                iov_base: room.as_mut_ptr().cast(),
                iov_len: STRIDE,
            };
            messages.attach_segment(index);
            let header = &mut messages.headers[index].msg_hdr;
            (header.msg_iov, header.msg_iovlen) = (&raw mut messages.parts[index], 1);
        }
        let (fd, headers) = (socket.as_raw_fd(), messages.headers.as_mut_ptr());
        // SAFETY: every pointer is into `messages` or `bytes`, which are borrowed exclusively.
        let received = unsafe { libc::recvmmsg(fd, headers, MESSAGES as u32, 0, ptr::null_mut()) };
        let received = count(received)?;
        for index in (0..received).rev() {
            let (start, len) = (index * STRIDE, messages.headers[index].msg_len as usize);
            let size = match messages.segments[index].size {
                size @ 1.. => size as usize,
                _ => len,
            };
            self.unread.push((start, start + len, size));
        }
        Ok(received)
    }
}

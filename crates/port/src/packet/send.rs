//! The sending side of one queue.

use std::io;
use std::os::fd::OwnedFd;

use fairwire_buffer::Frame;
use rustix::io::Errno;
use rustix::net::{SendFlags, sockopt};

use super::batch;
use super::ring::SendRing;
use crate::{Interface, sys};

const SLOTS: usize = 1024;

/// Sends through the interface's qdisc: the path around it drops merged frames that the card
/// cannot cut.
pub(crate) struct Sender {
    ring: SendRing,
    ring_socket: OwnedFd,
    /// A socket with a ring sends from nowhere else, so long frames need their own.
    long_socket: OwnedFd,
    /// The kernel does not hold the ring's frames to the MTU, so longer ones take the other way.
    ring_limit: usize,
    pub lost: u64,
}

impl Sender {
    pub fn open(interface: &Interface, buffer: usize) -> io::Result<Self> {
        let open = || {
            let socket = super::virtio_socket()?;
            sys::set_send_buffer(&socket, buffer)?;
            sys::bind_packet(&socket, interface.index, 0)?;
            io::Result::Ok(socket)
        };
        let (ring_socket, long_socket) = (open()?, open()?);
        let ring = SendRing::new(&ring_socket, interface, SLOTS)?;
        let ring_limit = ring.longest_frame().min(interface.longest_frame());
        Ok(Self {
            ring,
            ring_socket,
            long_socket,
            ring_limit,
            lost: 0,
        })
    }

    /// What a BPF program knows its sockets by.
    pub fn cookies(&self) -> io::Result<[u64; 2]> {
        let [ring, long] = [&self.ring_socket, &self.long_socket].map(sockopt::socket_cookie);
        Ok([ring?, long?])
    }

    /// Sends or loses frames from the front, in order, and returns how many.
    pub fn send(&mut self, frames: &[Frame]) -> io::Result<usize> {
        self.send_announced(frames, |_| {})
    }

    /// As [`send`](Self::send). Before each system call, `announce` sees the frames that the kernel
    /// is about to take from the front of.
    #[inline]
    pub fn send_announced(
        &mut self,
        frames: &[Frame],
        mut announce: impl FnMut(&[Frame]),
    ) -> io::Result<usize> {
        // Whether none of this side's frames is queued below, and none has been sent since.
        let (mut rest, mut is_idle) = (frames, false);
        while let Some(first) = rest.first() {
            let is_short = |frame: &Frame| frame.len() <= self.ring_limit;
            let alike = rest
                .iter()
                .take_while(|frame| is_short(frame) == is_short(first));
            let run = &rest[..alike.take(if is_idle { 1 } else { SLOTS }).count()];
            announce(run);
            let sent = match is_short(first) {
                true => self.send_short(run),
                false => batch::send(&self.long_socket, run),
            };
            let taken = match sent {
                Ok(0) | Err(Errno::AGAIN | Errno::INTR) => break,
                Ok(sent) => {
                    is_idle = false;
                    sent
                }
                // Either a queue is full, or the frame was dropped for what it is: ENOMEM is also
                // the answer to one that cannot be cut. A queue of our own frames will drain, and
                // may have just done so. Only a failure after that is the frame's own.
                Err(Errno::NOBUFS | Errno::NOMEM) if !is_idle => {
                    if self.has_frames_in_flight()? {
                        break;
                    }
                    is_idle = true;
                    0
                }
                Err(Errno::NOBUFS | Errno::NOMEM | Errno::MSGSIZE | Errno::INVAL) => self.lose(1),
                Err(Errno::NETDOWN | Errno::NXIO) => self.lose(rest.len()),
                Err(error) => return Err(error.into()),
            };
            rest = &rest[taken..];
        }
        Ok(frames.len() - rest.len())
    }

    /// As [`batch::send`], through the ring.
    fn send_short(&mut self, frames: &[Frame]) -> Result<usize, Errno> {
        let offered = self.ring.offer(frames);
        let result = rustix::net::send(&self.ring_socket, &[], SendFlags::DONTWAIT);
        match (self.ring.settle(offered), result) {
            (0, Err(error)) => Err(error),
            (sent, _) => Ok(sent),
        }
    }

    fn has_frames_in_flight(&self) -> io::Result<bool> {
        Ok(sys::has_frames_in_flight(&self.ring_socket)?
            || sys::has_frames_in_flight(&self.long_socket)?)
    }

    fn lose(&mut self, frames: usize) -> usize {
        self.lost += frames as u64;
        frames
    }
}

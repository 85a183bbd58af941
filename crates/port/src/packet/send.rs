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
        let mut rest = frames;
        while let Some(first) = rest.first() {
            let is_short = |frame: &Frame| frame.len() <= self.ring_limit;
            let alike = rest
                .iter()
                .take_while(|frame| is_short(frame) == is_short(first));
            let run = &rest[..alike.take(SLOTS).count()];
            announce(run);
            let sent = match is_short(first) {
                true => self.send_short(run),
                false => batch::send(&self.long_socket, run),
            };
            let taken = match sent {
                Ok(0) => break,
                Ok(sent) => sent,
                Err(error) if self.is_refusal(error)? => break,
                Err(_) => {
                    self.lost += 1;
                    1
                }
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

    /// Whether a frame that met `error` may succeed later, or else is lost.
    fn is_refusal(&self, error: Errno) -> io::Result<bool> {
        match error {
            Errno::AGAIN | Errno::INTR | Errno::NOMEM => Ok(true),
            // A queue that is full of our frames will drain. Without one, the driver dropped this
            // frame for what it is, or for want of a link, and waiting would hold up all the rest.
            Errno::NOBUFS => Ok(sys::has_frames_in_flight(&self.ring_socket)?
                || sys::has_frames_in_flight(&self.long_socket)?),
            Errno::NETDOWN | Errno::NXIO | Errno::MSGSIZE | Errno::INVAL => Ok(false),
            _ => Err(error.into()),
        }
    }
}

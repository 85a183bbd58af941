//! The UDP back end: a frame in each datagram, with no header of its own.

mod batch;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use fairwire_buffer::{Cache, Frame};
use rustix::io::Errno;
use rustix::net::sockopt;

use self::batch::{Inbox, MESSAGES};
use crate::exclusive::Exclusive;
use crate::finisher::Finisher;
use crate::port::SHORTEST_FRAME;
use crate::{Error, Losses, Port, sys};

const RECEIVE_BUFFER: usize = 8 << 20;

/// About what the kernel charges a receive buffer for a datagram of 1,500 bytes.
const DATAGRAM_COST: usize = 2304;

/// A UDP socket that exchanges frames with one peer.
pub struct UdpPort {
    socket: UdpSocket,
    descriptors: usize,
    receiver: Exclusive<Receiver>,
    sender: Exclusive<(Finisher, Sender)>,
}

struct Receiver {
    inbox: Inbox,
    lost: u64,
}

struct Sender {
    /// The kernel fragments a datagram that is too long for the path, but not a merged one.
    longest_merged: usize,
    lost: u64,
}

impl UdpPort {
    /// Opens a socket at `local`, in the calling thread's network namespace. It hears only
    /// `remote`, and refuses frames while about `send_buffer` bytes wait in the kernel.
    pub fn open(local: SocketAddr, remote: SocketAddr, send_buffer: usize) -> Result<Self, Error> {
        let name = format!("udp:{local},{remote}");
        let socket = UdpSocket::bind(local).map_err(Error::of(&name, "bind the socket"))?;
        (socket.connect(remote)).map_err(Error::of(&name, "find a route to the peer"))?;
        let set_up = || {
            socket.set_nonblocking(true)?;
            sys::set_send_buffer(&socket, send_buffer)?;
            sys::set_receive_buffer(&socket, RECEIVE_BUFFER)?;
            io::Result::Ok(sockopt::socket_recv_buffer_size(&socket)?)
        };
        let buffer = set_up().map_err(Error::of(&name, "set up the socket"))?;
        // Lets runs of datagrams arrive merged. Without that they still arrive, one by one.
        let _ = sys::set_option(&socket, libc::SOL_UDP, libc::UDP_GRO, 1);
        let sender = Sender {
            longest_merged: usize::MAX,
            lost: 0,
        };
        Ok(Self {
            socket,
            descriptors: buffer.div_ceil(DATAGRAM_COST),
            receiver: Exclusive::new(Receiver {
                inbox: Inbox::new(),
                lost: 0,
            }),
            sender: Exclusive::new((Finisher::default(), sender)),
        })
    }
}

impl Sender {
    /// Sends or loses frames from the front, in order, and returns how many.
    fn send(&mut self, socket: &UdpSocket, frames: &[Frame]) -> usize {
        let (mut rest, mut has_failed) = (frames, false);
        while let Some(first) = rest.first() {
            let run = || batch::run(rest, self.longest_merged);
            let taken = match batch::send(socket, rest, self.longest_merged) {
                Ok(sent) => sent,
                Err(Errno::AGAIN | Errno::INTR | Errno::NOMEM | Errno::NOBUFS) => break,
                // The error may be an ICMP message's, about an earlier datagram.
                Err(_) if !has_failed => {
                    has_failed = true;
                    continue;
                }
                Err(Errno::INVAL | Errno::MSGSIZE | Errno::IO) if run() > 1 => {
                    self.longest_merged = first.len() - 1;
                    0
                }
                Err(_) => {
                    let run = run();
                    self.lost += run as u64;
                    run
                }
            };
            (rest, has_failed) = (&rest[taken..], false);
        }
        frames.len() - rest.len()
    }
}

impl Port for UdpPort {
    fn queues(&self) -> usize {
        1
    }

    fn descriptors(&self) -> usize {
        self.descriptors
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        assert_eq!(queue, 0);
        let Receiver { inbox, lost } = &mut *self.receiver.enter();
        let (before, mut may_have_more) = (frames.len(), true);
        // Turns are counted instead of frames, so that a flood of useless datagrams ends too.
        for _ in 0..max {
            if inbox.is_empty() && may_have_more {
                may_have_more = match inbox.fill(&self.socket) {
                    Ok(messages) => messages == MESSAGES,
                    Err(Errno::AGAIN) => false,
                    // An ICMP message's error is reported once, and the peer may come back.
                    Err(_) => continue,
                };
            }
            let Some(datagram) = inbox.pop() else { break };
            let frame = (datagram.len() >= SHORTEST_FRAME).then(|| cache.copy(datagram));
            match frame.flatten() {
                Some(frame) => frames.push(frame),
                None => *lost += 1,
            }
        }
        Ok(frames.len() - before)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        assert_eq!(queue, 0);
        let (finisher, sender) = &mut *self.sender.enter();
        finisher.send(cache, frames, |cache, frames| {
            let taken = sender.send(&self.socket, frames);
            frames.drain(..taken).for_each(|frame| cache.free(frame));
            Ok(())
        })
    }

    fn is_flushed(&self, _queue: usize) -> bool {
        self.sender.enter().0.is_flushed()
    }

    fn wake_fd(&self, _queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.socket.as_fd())
    }

    fn arm(&self, _queue: usize) -> bool {
        self.receiver.enter().inbox.is_empty()
    }

    fn losses(&self) -> Losses {
        let receive = self.receiver.enter().lost + sys::socket_drops(&self.socket).unwrap_or(0);
        let (finisher, sender) = &*self.sender.enter();
        Losses {
            receive,
            send: finisher.lost + sender.lost,
        }
    }
}

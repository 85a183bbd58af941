//! One connection's control socket.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown,
};

use super::message::{LEN, Message};

/// How long a whole handshake may take.
const PATIENCE: Duration = Duration::from_secs(10);

/// A rule that the peer broke in its shared memory.
pub(super) type Fault = &'static str;

pub(super) struct Channel {
    socket: OwnedFd,
    opened: Instant,
    fault: OnceLock<Fault>,
}

impl Channel {
    /// Takes a connected socket that does not block.
    pub fn new(socket: OwnedFd) -> Self {
        Self {
            socket,
            opened: Instant::now(),
            fault: OnceLock::new(),
        }
    }

    pub fn send(&self, message: &Message, fd: Option<BorrowedFd<'_>>) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if fd.is_some() {
            control.push(SendAncillaryMessage::ScmRights(fd.as_slice()));
        }
        let bytes = message.encode();
        let parts = [IoSlice::new(&bytes)];
        net::sendmsg(&self.socket, &parts, &mut control, SendFlags::NOSIGNAL)?;
        Ok(())
    }

    /// The next message of the handshake, unless `stop` becomes readable first.
    pub fn next(&self, stop: BorrowedFd<'_>) -> io::Result<(Message, Option<OwnedFd>)> {
        let left = PATIENCE.saturating_sub(self.opened.elapsed());
        match readable([self.as_fd(), stop], left) {
            [true, false] => self.receive(),
            _ => Err(io::Error::other("the handshake was not finished")),
        }
    }

    /// The message that waits. One that ends the connection is an error.
    pub fn receive(&self) -> io::Result<(Message, Option<OwnedFd>)> {
        if let Some(&fault) = self.fault.get() {
            return Err(io::Error::other(fault));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut bytes, mut control) = ([0; LEN], RecvAncillaryBuffer::new(&mut space));
        let parts = &mut [IoSliceMut::new(&mut bytes)];
        let received = net::recvmsg(&self.socket, parts, &mut control, RecvFlags::CMSG_CLOEXEC)?;
        let fd = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
            _ => None,
        });
        let is_whole = received.bytes == LEN && !received.flags.contains(ReturnFlags::TRUNC);
        match Message::decode(&bytes).filter(|_| is_whole) {
            Some(Message::Disconnect(reason)) => {
                Err(io::Error::other(format!("the peer said {reason:?}")))
            }
            Some(message) => Ok((message, fd)),
            None if received.bytes == 0 => Err(io::Error::other("the peer hung up")),
            None => Err(io::Error::other("a message is not of memif 2.0")),
        }
    }

    /// Makes whoever waits on the socket find `fault` there.
    #[cold]
    pub fn fail(&self, fault: Fault) {
        self.fault.get_or_init(|| fault);
        let _ = net::shutdown(&self.socket, Shutdown::Read);
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.fault.get().is_some()
    }

    /// Tells the peer why the connection ends, if it still listens.
    pub fn part(&self, reason: &str) {
        let _ = self.send(&Message::Disconnect(reason.to_owned()), None);
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Which of `fds` can be read, as soon as any can or `patience` has run out.
pub(super) fn readable<const N: usize>(fds: [BorrowedFd<'_>; N], patience: Duration) -> [bool; N] {
    let mut fds = fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let patience = Timespec::try_from(patience).ok();
    while poll(&mut fds, patience.as_ref()) == Err(Errno::INTR) {}
    fds.map(|fd| !fd.revents().is_empty())
}

//! An alarm between two processes.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags, Shutdown};

use crate::Word;

/// One end of a connected Unix socket, by which two processes wake each other, and learn that the
/// other has gone. Like an [`Alarm`](crate::Alarm), it keeps a call that comes early.
///
/// An eventfd would be shared, and the other process could make a write to it block. Nothing here
/// blocks but [`wait`](Self::wait), whatever the other does.
pub struct Wire {
    pub(crate) socket: Arc<OwnedFd>,
    /// Each is set while a call has not been cleared, so that further ones need no system call.
    pub(crate) outgoing: Word,
    incoming: Word,
}

impl Wire {
    /// The other end has the same two shared words, in the other order.
    pub fn new(socket: Arc<OwnedFd>, [outgoing, incoming]: [Word; 2]) -> Self {
        Self {
            socket,
            outgoing,
            incoming,
        }
    }

    /// Ends the other's current wait, or else its next one. False if it is found to have gone.
    pub fn raise(&self) -> bool {
        if self.outgoing.swap(1, AcqRel) != 0 {
            return true;
        }
        let sent = call(&self.socket);
        if matches!(sent, Err(Errno::NOBUFS | Errno::NOMEM)) {
            self.outgoing.swap(0, AcqRel);
        }
        !matches!(sent, Err(Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN))
    }

    /// Takes a call, if there is one. After this, the caller sees all that the other wrote before
    /// any call that will not make the socket readable again. False if the other has gone.
    pub fn clear(&self) -> bool {
        let received = net::recv(self, &mut [0; 16], RecvFlags::DONTWAIT);
        self.incoming.swap(0, AcqRel);
        matches!(received, Ok((1.., _)) | Err(Errno::AGAIN | Errno::INTR))
    }

    /// Blocks until there is a call or `timeout` has passed, and [`clear`](Self::clear)s it. It
    /// may return early.
    pub fn wait(&self, timeout: Duration) -> bool {
        let timeout = Timespec::try_from(timeout).ok();
        let _ = poll(&mut [PollFd::new(self, PollFlags::IN)], timeout.as_ref());
        self.clear()
    }

    /// Whether either end has closed or been [`cut`](Self::cut). This is a system call.
    pub fn is_cut(&self) -> bool {
        let mut socket = [PollFd::new(self, PollFlags::RDHUP)];
        poll(&mut socket, Some(&Timespec::default())) == Ok(1)
    }

    /// Wakes the other for good.
    pub fn cut(&self) {
        // This fails only if the socket is not connected any more.
        let _ = net::shutdown(self, Shutdown::Both);
    }
}

/// Sends the byte that wakes.
pub(crate) fn call(socket: &OwnedFd) -> Result<usize, Errno> {
    net::send(socket, &[1], SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
}

impl AsFd for Wire {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

//! A client that asks for grants and sends by itself.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use fairwire_arbiter::guest::Mode;

use crate::connection::Connection;
use crate::{Closed, ConnectError, Options, Receipt, Reply, Request, SendError};

/// Asks the daemon when each packet may leave. The daemon never sees the packets.
///
/// A request's length is that of the Ethernet frame without its checksum, and the daemon adds the
/// link's overhead. One that is longer than [`max_len`](Self::max_len) comes back as invalid.
pub struct Grants(Connection);

impl Grants {
    /// Connects to a daemon.
    pub fn connect(options: &Options) -> Result<Self, ConnectError> {
        Connection::open(options, Mode::Grants).map(|(connection, _)| Self(connection))
    }

    /// Connects anew with the same options, as after [`Closed`]. No earlier request is answered
    /// after that. On failure nothing changes.
    pub fn reconnect(&mut self) -> Result<(), ConnectError> {
        Self::connect(&self.0.options).map(|new| *self = new)
    }

    /// How many requests the mailbox holds.
    pub fn capacity(&self) -> usize {
        self.0.shape.capacity()
    }

    /// The longest packet that can be granted.
    pub fn max_len(&self) -> usize {
        self.0.shape.max_len() as usize
    }

    /// Asks to send one packet. It never waits.
    #[inline(always)]
    pub fn send(&mut self, request: Request) -> Result<Receipt, SendError> {
        let sent = self.0.remote.client.send(request);
        sent.map_err(|error| self.explain(error))
    }

    /// Asks to send as many packets as the mailbox has room for, and takes no more than those from
    /// the iterator. It fails only if none is accepted.
    #[inline]
    pub fn send_batch(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Receipt, SendError> {
        let sent = self.0.remote.client.send_batch(requests);
        sent.map_err(|error| self.explain(error))
    }

    /// A mailbox may be full because nobody is left to empty it.
    #[cold]
    fn explain(&mut self, error: SendError) -> SendError {
        self.0.check().map_or(SendError::Closed, |()| error)
    }

    /// Passes up to `max` grants and drops to `receive`, and returns how many. It never waits, and
    /// fails only once there are none left.
    ///
    /// The link moves on whether or not a grant is used. A client that leaves its grants unread
    /// only has its own mailbox fill.
    #[inline]
    pub fn receive(&mut self, max: usize, mut receive: impl FnMut(Reply)) -> Result<usize, Closed> {
        let mut is_closed = false;
        loop {
            let count = self.0.remote.client.receive(max, &mut receive);
            match count {
                0 if is_closed => return Err(Closed),
                // The daemon may have replied just before it went.
                0 if self.0.check().is_err() => is_closed = true,
                _ => return Ok(count),
            }
        }
    }

    /// Waits for something to [`receive`](Self::receive), for `timeout` at most: it spins briefly,
    /// then blocks.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Closed> {
        self.0.wait(timeout)
    }

    /// For an event loop, each time before it blocks: has the client's descriptor become readable
    /// when there is a reply or the daemon goes. False if that is so already, and then don't block.
    pub fn arm(&mut self) -> bool {
        self.0.remote.arm()
    }
}

/// The descriptor to poll after [`Grants::arm`]. Reconnecting changes it.
impl AsFd for Grants {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.remote.as_fd()
    }
}

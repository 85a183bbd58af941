//! A client that hands over frames.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use fairwire_arbiter::guest::{Buffers, Mode, Shape};

use crate::connection::Connection;
use crate::{Closed, ConnectError, FrameError, Options, Receipt, Request};

/// Hands Ethernet frames to the daemon, which copies each once, schedules it and sends it.
///
/// Dropping it disconnects. The frames that it has sent still go out.
pub struct Frames {
    connection: Connection,
    /// Used in turn. One is free again as soon as its slot in the mailbox is.
    buffers: Buffers,
    next: usize,
}

impl Frames {
    /// Connects to a daemon.
    pub fn connect(options: &Options) -> Result<Self, ConnectError> {
        let (connection, buffers) = Connection::open(options, Mode::Frames)?;
        Ok(Self {
            connection,
            buffers: buffers.ok_or(ConnectError::Protocol)?,
            next: 0,
        })
    }

    /// Connects anew with the same options, as after [`Closed`]. On failure nothing changes.
    pub fn reconnect(&mut self) -> Result<(), ConnectError> {
        Self::connect(&self.connection.options).map(|new| *self = new)
    }

    /// How many frames the mailbox holds.
    pub fn capacity(&self) -> usize {
        self.connection.shape.capacity()
    }

    /// The longest frame.
    pub fn max_len(&self) -> usize {
        self.connection.shape.max_len() as usize
    }

    /// Hands over a frame, without its checksum. It never waits.
    #[inline]
    pub fn send(&mut self, frame: &[u8]) -> Result<Receipt, FrameError> {
        let request = self.request(frame.len())?;
        self.buffer()?[..frame.len()].copy_from_slice(frame);
        self.submit(request)
    }

    /// The buffer of the next frame, to build it in place. It holds some earlier frame.
    #[inline]
    pub fn buffer(&mut self) -> Result<&mut [u8], FrameError> {
        self.connection.check().map_err(|_| FrameError::Closed)?;
        self.connection.remote.client.ready()?;
        let buffer = self.buffers.get_mut(self.next);
        Ok(buffer.expect("there is a buffer for each slot"))
    }

    /// Hands over the first `len` bytes of the [`buffer`](Self::buffer).
    #[inline]
    pub fn send_buffer(&mut self, len: usize) -> Result<Receipt, FrameError> {
        self.submit(self.request(len)?)
    }

    #[inline]
    fn request(&self, len: usize) -> Result<Request, FrameError> {
        let lengths = *Shape::LENGTHS.start() as usize..=self.max_len();
        let request = Request::new(self.next as u32, len as u32).ok();
        (request.filter(|_| lengths.contains(&len))).ok_or(FrameError::Length(len))
    }

    #[inline]
    fn submit(&mut self, request: Request) -> Result<Receipt, FrameError> {
        let receipt = self.connection.remote.client.send(request)?;
        self.next = (self.next + 1) & (self.capacity() - 1);
        Ok(receipt)
    }

    /// Waits for room in the mailbox, for `timeout` at most: it spins briefly, then blocks.
    pub fn wait(&mut self, timeout: Duration) -> Result<(), Closed> {
        self.connection.wait(timeout)
    }

    /// For an event loop, each time before it blocks: has the client's descriptor become readable
    /// when there is room or the daemon goes. False if that is so already, and then don't block.
    pub fn arm(&mut self) -> bool {
        self.connection.remote.arm()
    }
}

/// The descriptor to poll after [`Frames::arm`]. Reconnecting changes it.
impl AsFd for Frames {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.connection.remote.as_fd()
    }
}

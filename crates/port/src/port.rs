//! The one interface to every kind of port.

use std::io;
use std::os::fd::BorrowedFd;

use fairwire_buffer::{Cache, Frame};

use crate::Heartbeat;

/// An Ethernet header.
pub(crate) const SHORTEST_FRAME: usize = 14;

/// Frames that a port has lost since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Arrived, but found no room in the ring or the pool.
    pub receive: u64,
    /// Taken by [`Port::send`], but could never leave: too long, say, or the link was down.
    pub send: u64,
}

/// A source and sink of Ethernet frames, in batches. No call waits for traffic or for room.
///
/// Each queue's two sides are independent, so different threads can receive and send at once.
/// Threads that use the same side of the same queue take turns, a batch at a time.
/// A method that takes a `queue` panics unless it is below [`queues`](Self::queues).
pub trait Port: Send + Sync {
    /// The number of queues. All must be received from; any one is enough to send.
    fn queues(&self) -> usize;

    /// How many frames a queue holds before it loses or refuses more.
    fn descriptors(&self) -> usize;

    /// Appends up to `max` frames to `frames`, in order of arrival, and returns how many.
    /// Fewer than `max` means that the queue is empty.
    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize>;

    /// Takes frames from the front of `frames`, and returns how many.
    ///
    /// Those left were refused for now: offer them again later. A port may also hold frames that it
    /// took, while [`is_flushed`](Self::is_flushed) is false; a call with no frames pushes them on.
    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize>;

    /// The most frames to send between two turns of receiving, each of up to 256.
    ///
    /// Where sending costs far more than receiving, it is fewer: when the CPU is the bottleneck, the
    /// backlog then forms in the classes, and not in the ring that all share. Where the two cost
    /// alike, that would waste most of the CPU.
    fn burst(&self) -> usize {
        64
    }

    /// Whether every frame taken by [`send`](Self::send) will leave without another call.
    fn is_flushed(&self, _queue: usize) -> bool {
        true
    }

    /// A descriptor that polls as readable when frames arrive after [`arm`](Self::arm).
    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>>;

    /// Prepares to block on [`wake_fd`](Self::wake_fd). False if frames are waiting already.
    fn arm(&self, queue: usize) -> bool;

    /// What the port has lost so far.
    fn losses(&self) -> Losses;

    /// What must beat for the port to receive, if the kernel otherwise carries its traffic.
    fn heartbeat(&self) -> Option<&Heartbeat> {
        None
    }
}

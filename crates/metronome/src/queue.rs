//! What a runner needs of the thing that it drives.

use std::os::fd::BorrowedFd;

/// Anything that can be polled: a receive ring, both ports of a link, a channel.
///
/// One thread at a time holds a queue, and each sees all that the last one did, so a queue stays in
/// order whichever thread serves it. Times are those of [`clock::now`](crate::clock::now).
pub trait Queue: Send {
    /// Handles one burst of what is waiting, and whatever is due by `now`. It must not block.
    fn poll(&mut self, now: u64) -> Polled;

    /// When the queue next needs a poll even if nothing arrives, such as a scheduler's next
    /// departure. The poll comes no more than [`latency`](crate::Settings::latency) after it.
    fn deadline(&self) -> Option<u64> {
        None
    }

    /// How many packets can wait before one is lost. Asked once.
    fn capacity(&self) -> Option<usize> {
        None
    }

    /// The most packets that can arrive in a second, such as a card's line rate. Asked once. Without
    /// it, sleeps are kept short enough for a burst as fast as the queue has been served.
    fn peak_rate(&self) -> Option<u64> {
        None
    }

    /// Descriptors of which one is readable while packets wait. Asked once. A queue with none is
    /// never blocked on, only polled between sleeps.
    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        Vec::new()
    }

    /// Called before each block on the [`wakers`](Self::wakers), to ask for a wake-up or clear an
    /// old one. Returns false if packets are already waiting, and then the thread polls instead.
    fn arm(&mut self) -> bool {
        true
    }
}

/// What one [`Queue::poll`] found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Polled {
    /// Packets that had arrived. Those that only left, on a deadline, don't count.
    pub packets: usize,
    /// Work was left behind, so the busy period goes on.
    ///
    /// A burst that is not full has drained the queue. Polling on until one is empty would chase the
    /// sender a few packets at a time, at the highest cost a packet, and never sleep.
    pub more: bool,
}

impl Polled {
    /// A burst of `packets`, where there was room for `room`.
    pub fn burst(packets: usize, room: usize) -> Self {
        Self {
            packets,
            more: packets >= room,
        }
    }
}

//! Dispatch by threads of their own, for a port that is too slow for the arbiter's.

use std::time::Duration;

use fairwire_sched::{ClassId, Departure, Dropped};

use crate::bell::Sleeper;
use crate::release::BATCH;
use crate::reply::{self, Inbox, Outbox};
use crate::{Error, Options, Reply, Sink};

/// How many words of drops may wait behind a full mailbox before the arbiter stops collecting.
const JAM: usize = 1 << 17;

/// A [`Sink`] that passes packets on, through a mailbox each, to [`Dispatcher`]s.
///
/// A class always goes to the same dispatcher, so it stays in order. The link pauses while any
/// dispatcher's mailbox is full.
pub struct Dispatchers {
    first: Outbox,
    others: Vec<Outbox>,
}

/// One thread's end of [`Dispatchers`].
pub struct Dispatcher {
    inbox: Inbox,
    sleeper: Sleeper,
}

impl Dispatchers {
    /// Makes the sink and `count` dispatchers, each with a mailbox for `capacity` packets.
    pub fn new(count: usize, capacity: usize) -> Result<(Self, Vec<Dispatcher>), Error> {
        if !(1..=Options::MAX_CAPACITY).contains(&capacity) {
            return Err(Error::Capacity(capacity));
        }
        let channels = (0..count).map(|_| reply::channel(capacity));
        let (mut others, inboxes): (Vec<_>, Vec<_>) = channels.unzip();
        if others.is_empty() {
            return Err(Error::NoDispatchers);
        }
        let first = others.remove(0);
        let dispatchers = (inboxes.into_iter())
            .map(|(inbox, sleeper)| Dispatcher { inbox, sleeper })
            .collect();
        Ok((Self { first, others }, dispatchers))
    }

    #[inline(always)]
    fn outbox(&mut self, class: ClassId) -> &mut Outbox {
        if self.others.is_empty() {
            return &mut self.first;
        }
        // Fibonacci hashing spreads neighbouring classes evenly, with no division.
        let hash = u64::from(class.0.wrapping_mul(0x9e37_79b9));
        let index = (hash * (self.others.len() as u64 + 1)) >> 32;
        let other = self.others.get_mut((index as usize).wrapping_sub(1));
        other.unwrap_or(&mut self.first)
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Outbox> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }
}

impl Sink for Dispatchers {
    fn room(&mut self) -> usize {
        self.all()
            .fold(BATCH, |room, one| room.min(one.room(BATCH)))
    }

    #[inline(always)]
    fn depart(&mut self, packet: Departure<u32>) {
        self.outbox(packet.class).depart(packet.into());
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        self.outbox(packet.class).discard(packet);
    }

    fn flush(&mut self) {
        self.all().for_each(|outbox| _ = outbox.post());
    }

    fn is_jammed(&mut self) -> bool {
        self.all().any(|one| one.post() > JAM)
    }
}

impl Dispatcher {
    /// Passes up to `max` packets to `receive`, to send or to free, and returns how many.
    #[inline]
    pub fn receive(&mut self, max: usize, receive: impl FnMut(Reply)) -> usize {
        self.inbox.receive(max, receive)
    }

    /// Waits for a packet, for `timeout` at most: it spins briefly, then blocks. Returns false
    /// once the sink has been dropped and every packet received.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        self.sleeper
            .wait(timeout, self.inbox.position(), || self.inbox.has_news());
        !self.inbox.is_finished()
    }
}

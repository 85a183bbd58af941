//! The scan.

mod succession;

pub use succession::{Heirs, Successor};

use fairwire_sched::{Cause, ClassId, Dropped, Limits, Nanos, Packet, Rate};
use fairwire_sched::{Scheduler, Tree};

use crate::bundle::Bundles;
use crate::release::{Exits, Release};
use crate::roster::{Polling, Roster};
use crate::seat::Queues;
use crate::token::Tokens;
use crate::{Clients, Sink};

/// What one scan did, in packets.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Scan {
    /// Requests taken from mailboxes.
    pub collected: usize,
    /// Packets passed to the sink or granted.
    pub released: usize,
    /// Packets dropped.
    pub dropped: usize,
}

/// A scheduler, and the mailboxes that feed it.
pub struct Arbiter {
    queues: Queues,
    roster: Roster,
    exits: Exits,
    now: Nanos,
}

impl Arbiter {
    /// An arbiter for the link and the classes of `tree`, which may have none.
    pub fn new(tree: &Tree) -> Result<Self, fairwire_sched::Error> {
        Ok(Self {
            queues: Queues {
                scheduler: Scheduler::new(tree)?,
                dropped: Vec::new(),
                tokens: Tokens::new(),
                bundles: Bundles::default(),
                staged: Vec::new(),
                budget: 0,
            },
            roster: Roster::new(tree),
            exits: Exits::default(),
            now: Nanos(0),
        })
    }

    /// The way for clients to join.
    pub fn clients(&self) -> Clients {
        self.roster.clients()
    }

    /// Collects every waiting request, and then releases the packets that start to leave by `now`.
    ///
    /// It stops early if the sink has no room, or if a client's mailbox must be read again for the
    /// decisions to stay fair. [`next_departure`](Self::next_departure) is then not after `now`.
    #[inline]
    pub fn scan(&mut self, now: Nanos, sink: &mut impl Sink) -> Scan {
        self.scan_and(Polling::Continue, now, sink)
    }

    /// A [`scan`](Self::scan) that also takes packets from the calling thread, with no mailbox in
    /// between. They arrive after all that the mailboxes held, and their handles may be any number.
    #[inline]
    pub fn scan_with(
        &mut self,
        now: Nanos,
        packets: impl IntoIterator<Item = Packet<u32>>,
        sink: &mut impl Sink,
    ) -> Scan {
        let collected = self.collect_with(now, packets, sink);
        self.conclude(collected, sink)
    }

    pub(crate) fn scan_and(&mut self, polling: Polling, now: Nanos, sink: &mut impl Sink) -> Scan {
        let collected = self.collect(polling, now, sink);
        self.conclude(collected, sink)
    }

    /// When the next scan is due even if no request comes, or `None` if none is. It may be early,
    /// but never late.
    #[inline]
    pub fn next_departure(&self) -> Option<Nanos> {
        if self.roster.has_recalls() || !self.exits.spilled.is_empty() {
            return Some(self.now);
        }
        self.queues.scheduler.next_departure()
    }

    /// How many packets have been collected and not released. An aggregate counts as one.
    pub fn queued(&self) -> usize {
        self.queues.scheduler.len() + self.exits.spilled.len()
    }

    /// How many packets are queued in a class. An aggregate counts as one.
    pub fn backlog(&self, class: ClassId) -> u32 {
        self.queues.scheduler.backlog(class)
    }

    /// How many mailboxes the next scan will read, unless more clients ring.
    pub fn active_clients(&self) -> usize {
        self.roster.polled()
    }

    /// Refuses all later requests, and hands back every packet, queued or still in a mailbox, as
    /// [`Cause::Drained`]. A send that overlaps this call is either handed back or refused. What is
    /// in a guest's mailbox stays there.
    pub fn close(&mut self, sink: &mut impl Sink) {
        self.roster.close(&mut self.queues);
        let mut nothing = Tree::new(Rate::MAX);
        nothing.limits = Limits {
            packets: 1,
            bytes: 1,
        };
        let empty = Scheduler::new(&nothing).expect("a tree with no classes is valid");
        let Queues {
            scheduler,
            dropped,
            tokens,
            staged,
            ..
        } = &mut self.queues;
        std::mem::replace(scheduler, empty).drain(|packet| dropped.push(packet));
        dropped.extend(
            (staged.drain(..)).map(|one| drained(tokens.store(one.handle), one.class, one.len)),
        );
        self.discard_spilled(sink);
        self.release(sink).drops();
        self.roster.post_replies();
        self.roster.clear();
        sink.flush();
    }

    #[inline]
    fn collect(&mut self, polling: Polling, now: Nanos, sink: &mut impl Sink) -> usize {
        // Threads that take turns may read the clock in one order and scan in the other.
        self.now = self.now.max(now);
        if sink.is_jammed() {
            return 0;
        }
        self.roster
            .collect(self.now, polling, &mut self.queues, sink)
    }

    /// Collects, and then queues the calling thread's own packets.
    #[inline]
    fn collect_with(
        &mut self,
        now: Nanos,
        packets: impl IntoIterator<Item = Packet<u32>>,
        sink: &mut impl Sink,
    ) -> usize {
        let collected = self.collect(Polling::Continue, now, sink);
        let queues = &mut self.queues;
        let packets = queues.tokens.issue(packets);
        (queues.scheduler).enqueue(self.now, packets, &mut queues.dropped);
        collected
    }

    /// The second half of a scan.
    #[inline]
    fn conclude(&mut self, collected: usize, sink: &mut impl Sink) -> Scan {
        let now = self.now;
        Scan {
            collected,
            ..self.release(sink).run(now)
        }
    }

    /// Returns how many there were.
    fn discard_spilled(&mut self, sink: &mut impl Sink) -> usize {
        let count = self.exits.spilled.len();
        for packet in self.exits.spilled.drain(..) {
            sink.discard(drained(packet.handle, packet.class, packet.len));
        }
        count
    }

    fn release<'a, S>(&'a mut self, sink: &'a mut S) -> Release<'a, S> {
        Release {
            queues: &mut self.queues,
            roster: &mut self.roster,
            exits: &mut self.exits,
            sink,
        }
    }
}

fn drained<H>(handle: H, class: ClassId, len: u32) -> Dropped<H> {
    Dropped {
        handle,
        class,
        len,
        cause: Cause::Drained,
    }
}

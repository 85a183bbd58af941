//! Changes the tree of a running arbiter, a slice of work at a time.
//!
//! Clients go on feeding the old scheduler, which runs ahead of time and feeds the new one. So what
//! is most urgent moves first, and no packet passes an earlier one of its flow. Only the new
//! scheduler releases packets. Once the old one is empty, it can be retired.

use std::mem::swap;

use fairwire_sched::{ClassId, Departure, Nanos, Packet, Scheduler, Tree};

use super::{Arbiter, Scan, drained};
use crate::Sink;
use crate::lobby::Leaves;
use crate::token::Token;

/// The scheduler that is to follow an arbiter's, and afterwards the one that it replaced.
///
/// Making and dropping one take time in proportion to the tree, so leave both to another thread.
pub struct Successor {
    scheduler: Scheduler<Token>,
    leaves: Leaves,
    heirs: Heirs,
    /// The packets of clients of one class, on their way between the schedulers.
    moved: Vec<Packet<Token>>,
    has_begun: bool,
}

/// Where the clients of each class of an old tree go.
#[derive(Clone, Debug)]
pub struct Heirs {
    /// A leaf of the new tree for each class of the old.
    pub by_class: Vec<ClassId>,
    /// The leaf for what is queued in a class that was a client's own.
    pub otherwise: ClassId,
}

impl Heirs {
    pub(crate) fn of(&self, class: ClassId) -> ClassId {
        *self.by_class.get(class.index()).unwrap_or(&self.otherwise)
    }
}

impl Successor {
    /// An empty scheduler for `tree`.
    pub fn new(tree: &Tree, heirs: Heirs) -> Result<Self, fairwire_sched::Error> {
        Ok(Self {
            scheduler: Scheduler::new(tree)?,
            leaves: Leaves::new(tree),
            heirs,
            moved: Vec::new(),
            has_begun: false,
        })
    }

    /// How many packets it holds.
    pub fn queued(&self) -> usize {
        self.scheduler.len() + self.moved.len()
    }
}

impl Arbiter {
    /// The first half of a scan during a change of tree, in which classes are the old tree's.
    ///
    /// It collects as [`scan_with`](Self::scan_with) does, and releases nothing. It then takes as
    /// many packets out of the old scheduler as came, and `slice` more. Those of clients of one
    /// class go to the heir of that class. The handles of the rest go to `unsorted`, for the caller
    /// to classify anew and pass to [`scan_successor`](Self::scan_successor).
    pub fn hand_over(
        &mut self,
        successor: &mut Successor,
        (now, slice): (Nanos, usize),
        packets: impl IntoIterator<Item = Packet<u32>>,
        sink: &mut impl Sink,
        mut unsorted: impl FnMut(u32),
    ) -> Scan {
        if !std::mem::replace(&mut successor.has_begun, true) {
            successor.scheduler.follow(&self.queues.scheduler);
        }
        let before = self.queues.scheduler.len();
        let collected = self.collect_with(now, packets, sink);
        let (scheduler, tokens) = (&mut self.queues.scheduler, &mut self.queues.tokens);
        let count = slice.saturating_add(scheduler.len().saturating_sub(before));
        scheduler.hand_over(count, |packet| {
            if packet.handle.is_plain() {
                return unsorted(packet.handle.handle());
            }
            // A stored token means the same in any class.
            let ticket = tokens.redeem(packet.handle, packet.class);
            let heir = successor.heirs.of(packet.class);
            (successor.moved).push(Packet::new(tokens.store(ticket), heir, packet.len));
        });
        Scan {
            collected,
            released: 0,
            dropped: self.hand_back(sink),
        }
    }

    /// The second half, in which classes are the new tree's. It queues `inherited`, which only a
    /// full pool drops, and then `fresh`, and releases what is due.
    pub fn scan_successor(
        &mut self,
        successor: &mut Successor,
        [inherited, fresh]: [&mut Vec<Packet<u32>>; 2],
        sink: &mut impl Sink,
    ) -> Scan {
        let (now, scheduler) = (self.now, &mut successor.scheduler);
        let (tokens, dropped) = (&mut self.queues.tokens, &mut self.queues.dropped);
        scheduler.inherit(now, successor.moved.drain(..), dropped);
        scheduler.inherit(now, tokens.issue(inherited.drain(..)), dropped);
        scheduler.enqueue(now, tokens.issue(fresh.drain(..)), dropped);

        swap(&mut self.queues.scheduler, scheduler);
        let scan = self.release(sink).run(now);
        swap(&mut self.queues.scheduler, scheduler);
        scan
    }

    /// Makes `successor`'s tree the arbiter's, and leaves the old one in its place. False, with
    /// nothing changed, if the old scheduler still has packets.
    ///
    /// No client may be joining, and no mailbox of a client of many classes may hold a request, as
    /// those name the old tree's classes.
    pub fn succeed(&mut self, successor: &mut Successor) -> bool {
        if !self.queues.scheduler.is_empty() || !successor.moved.is_empty() {
            return false;
        }
        self.roster.admit(&mut self.queues);
        swap(&mut self.queues.scheduler, &mut successor.scheduler);
        let (heirs, leaves) = (&successor.heirs, &mut successor.leaves);
        self.roster.reseat(heirs, leaves, &mut self.queues);
        true
    }

    /// Hands back every packet that has been collected as [`Drained`](fairwire_sched::Cause), and
    /// goes on as if the link had been idle. Returns how many there were. During a change of tree,
    /// it empties the `successor` and leaves the old scheduler alone.
    pub fn flush(&mut self, successor: Option<&mut Successor>, sink: &mut impl Sink) -> usize {
        let scheduler = successor.map_or(&mut self.queues.scheduler, |it| &mut it.scheduler);
        let dropped = &mut self.queues.dropped;
        scheduler.flush(|it: Departure<Token>| dropped.push(drained(it.handle, it.class, it.len)));
        self.discard_spilled(sink) + self.hand_back(sink)
    }

    fn hand_back(&mut self, sink: &mut impl Sink) -> usize {
        let dropped = self.release(sink).drops();
        if dropped > 0 {
            self.roster.post_replies();
            sink.flush();
        }
        dropped
    }
}

//! Moves a backlog from one scheduler to another, a few packets at a time.

use super::{Scheduler, Shape};
use crate::queue::TIMELESS;
use crate::{Departure, Dropped, Nanos, Packet};

impl<H> Scheduler<H> {
    /// Passes to `take` the next `max` packets in the order of its schedule, however far ahead of
    /// time that is, and returns how many. None is dropped or marked.
    ///
    /// The scheduler's clocks run ahead with them, so from then on it is good only for taking
    /// packets in and handing them over.
    pub fn hand_over(&mut self, max: usize, mut take: impl FnMut(Departure<H>)) -> usize {
        let (link, mut count) = (&mut self.link, 0);
        match &mut self.shape {
            Shape::Flat(flat) => {
                while count < max && flat.len() > 0 {
                    count += flat.dequeue(link, (TIMELESS, max - count), &mut take);
                }
                count
            }
            Shape::Hierarchy(tree) => tree.dequeue(link, (TIMELESS, max), &mut Vec::new(), take),
        }
    }

    /// Passes every packet to `take` at once, and goes on as if the link had been idle.
    pub fn flush(&mut self, take: impl FnMut(Departure<H>)) {
        let link = self.link;
        self.hand_over(usize::MAX, take);
        self.link = link;
        if let Shape::Hierarchy(tree) = &mut self.shape {
            tree.rewind();
        }
    }

    /// Sends nothing until the last packet that `other` released has left their link. Call it
    /// before `other` hands anything over.
    pub fn follow(&mut self, other: &Self) {
        self.link.idle_until(other.link.free_at());
    }

    /// Like [`enqueue`](Self::enqueue), for packets that another scheduler had accepted. Neither a
    /// FIFO's limit nor CoDel drops them: only a full pool does.
    pub fn inherit(
        &mut self,
        now: Nanos,
        packets: impl IntoIterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        self.enqueue(now, [], dropped);
        let packets = packets.into_iter();
        match &mut self.shape {
            Shape::Flat(flat) => {
                flat.ignores_limits = true;
                flat.enqueue(packets, dropped);
                flat.ignores_limits = false;
            }
            Shape::Hierarchy(tree) => {
                tree.ignores_limits = true;
                tree.enqueue((TIMELESS, self.link.free_at()), packets, dropped);
                tree.ignores_limits = false;
            }
        }
    }
}

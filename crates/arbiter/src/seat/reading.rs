//! From a client's mailbox to the scheduler.

use std::convert::identity;

use fairwire_mailbox::LINE;
use fairwire_sched::{Nanos, Packet};

use super::{Queues, Seat};
use crate::Sink;
use crate::request::{FlowSlot, Slot};
use crate::ticket::Ticket;
use crate::token::renamed;

impl Seat {
    /// Starts to fetch as much of the mailbox as was filled last time, and a little more.
    #[inline]
    pub fn prefetch(&self) {
        self.mailbox.prefetch(if self.expected == 0 {
            1
        } else {
            self.expected + LINE
        });
    }

    /// Moves up to `max` requests from the mailbox to the scheduler, and returns how many.
    #[inline]
    pub fn collect(
        &mut self,
        now: Nanos,
        max: usize,
        queues: &mut Queues,
        sink: &mut impl Sink,
    ) -> usize {
        let Some(mut guest) = self.guest.take() else {
            return self.collect_charging(now, max, queues, identity);
        };
        let count = guest.collect(self, (now, max), queues, sink);
        self.guest = Some(guest);
        count
    }

    /// The same, with `charge` to turn each request's length into the packet's.
    #[inline]
    pub fn collect_charging(
        &mut self,
        now: Nanos,
        max: usize,
        queues: &mut Queues,
        charge: impl Fn(u32) -> u32 + Copy,
    ) -> usize {
        let (Some(token), false) = (self.token, self.with_flows) else {
            self.stage(max, &mut queues.staged, charge);
            return self.enqueue_staged(now, queues);
        };
        let (scheduler, dropped) = (&mut queues.scheduler, &mut queues.dropped);
        let packet = move |slot: Slot, class| {
            Packet::new(token.for_packet(slot.handle()), class, charge(slot.len()))
        };
        let class = self.is_one_class().then_some(self.class);
        self.expected = self.mailbox.take(max, |words| {
            let slots = words.map(Slot);
            // Two loops, so that one class is looked up once.
            match class {
                Some(class) => {
                    scheduler.enqueue(now, slots.map(move |slot| packet(slot, class)), dropped)
                }
                None => scheduler.enqueue(
                    now,
                    slots.map(move |slot| packet(slot, slot.class())),
                    dropped,
                ),
            }
        });
        self.expected
    }

    /// Moves the staged requests, which are this client's, to the scheduler. Returns how many.
    pub fn enqueue_staged(&mut self, now: Nanos, queues: &mut Queues) -> usize {
        let count = queues.staged.len();
        if count == 0 {
            return 0;
        }
        if self.options.aggregate > 0 {
            (queues.bundles).merge(&mut queues.staged, self.options.aggregate);
        }
        let packets = queues.staged.drain(..).map(|packet| match self.token {
            Some(token) => renamed(packet, token.for_packet(packet.handle.handle())),
            None => renamed(packet, queues.tokens.store(packet.handle)),
        });
        queues.scheduler.enqueue(now, packets, &mut queues.dropped);
        count
    }

    /// Moves up to `max` requests from the mailbox to `staged`.
    #[inline(never)]
    pub fn stage(
        &mut self,
        max: usize,
        staged: &mut Vec<Packet<Ticket>>,
        charge: impl Fn(u32) -> u32 + Copy,
    ) {
        let (class, ticket) = (self.is_one_class().then_some(self.class), self.ticket);
        let packet = |slot: Slot| {
            let class = class.unwrap_or(slot.class());
            Packet::new(ticket.for_packet(slot.handle()), class, charge(slot.len()))
        };
        let words = max << usize::from(self.with_flows);
        self.expected = self.mailbox.take(words, |words| {
            if !self.with_flows {
                return staged.extend(words.map(Slot).map(packet));
            }
            for word in words {
                match self.half.take() {
                    None => self.half = Some(Slot(word)),
                    Some(slot) => staged.push(FlowSlot(word).onto(packet(slot))),
                }
            }
        });
    }
}

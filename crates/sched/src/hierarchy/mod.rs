//! The full tree: minimums, maximums, priorities and flow queues, at any depth.
//!
//! A class is *ready* while it has a packet that every maximum from it down allows. Readiness is
//! kept exact, so a descent from a ready root always ends at a packet. The time here is the
//! link's: when the packet being chosen would start. A late caller therefore gets the schedule
//! that a punctual one would have had.

mod build;
mod leaves;
mod node;
mod timers;

use node::{Band, Body, Family, Guarantee, Node, Seat};
pub(crate) use timers::EARLY;
use timers::Timers;

use crate::algorithm::Algorithm;
use crate::pace::Pace;
use crate::queue::{FlowTable, Overflow, Pool};
use crate::{ClassId, Departure, Dropped, Nanos, Packet};

/// The family of the link's children.
const ROOT: u32 = 0;

/// Which of a class's rates allows it to send again.
#[derive(Clone, Copy)]
enum Event {
    Min(ClassId),
    Max(ClassId),
}

pub(crate) struct Hierarchy {
    nodes: Vec<Node>,
    guarantees: Vec<Guarantee>,
    families: Vec<Family>,
    bands: Vec<Band>,
    timers: Timers<Event>,
    fired: Vec<Event>,
    flows: FlowTable,
    overflow: Overflow,
    /// The position of the link's band for the default priority.
    default_band: u8,
    /// Whether any algorithm wants to hear of every packet.
    counts_packets: bool,
}

impl Seat {
    #[inline(always)]
    fn take(&mut self, family: &mut Family, bands: &mut [Band], head: u32) {
        if !self.taken {
            self.taken = true;
            bands[family.band(self.band)]
                .algorithm
                .activate(self.flow, head);
        }
        family.busy |= 1 << self.band;
    }
}

impl Guarantee {
    /// Whether the minimum allows a packet now. If not, a timer will say when it does.
    #[inline]
    fn allows(&mut self, class: ClassId, now: Nanos, timers: &mut Timers<Event>) -> bool {
        let Some(due) = self.meter.spent_until(now) else {
            return true;
        };
        if !self.waiting {
            self.waiting = true;
            timers.set(due, Event::Min(class));
        }
        false
    }
}

impl Hierarchy {
    /// When something may next be sent, link permitting, or `None` if that is at once.
    #[inline]
    pub fn held_until(&self) -> Option<Nanos> {
        self.timers
            .earliest()
            .filter(|_| self.families[ROOT as usize].ready == 0)
    }

    #[inline]
    pub fn enqueue<H>(
        &mut self,
        pool: &mut Pool<H>,
        (now, link_time): (Nanos, Nanos),
        packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        packets.for_each(|packet| {
            let (class, len) = (packet.class, packet.len);
            if self.push(pool, packet, now, dropped) {
                self.nodes[class.index()].head = len;
                self.rise(class, link_time, true);
            }
        });
    }

    #[inline]
    pub fn dequeue<H>(
        &mut self,
        pool: &mut Pool<H>,
        link: &mut Pace,
        (now, max): (Nanos, usize),
        dropped: &mut Vec<Dropped<H>>,
        mut send: impl FnMut(Departure<H>),
    ) -> usize {
        let mut sent = 0;
        while sent < max && link.is_free(now) {
            let at = link.free_at();
            if self.timers.any_due(at) {
                self.fire(at);
            }
            if self.families[ROOT as usize].ready == 0 {
                match self.timers.earliest() {
                    Some(due) if due <= now => link.idle_until(due),
                    _ => break,
                }
                continue;
            }
            let class = self.descend();
            let (departure, next) = self.pop(pool, class, (now, at), dropped);
            self.charge(class, departure.len, next, at);
            link.send(departure.len);
            send(departure);
            sent += 1;
        }
        sent
    }

    fn fire(&mut self, now: Nanos) {
        let mut fired = std::mem::take(&mut self.fired);
        self.timers.expire(now, &mut fired);
        for event in fired.drain(..) {
            match event {
                Event::Max(class) => self.rise(class, now, false),
                Event::Min(class) => {
                    let node = &self.nodes[class.index()];
                    let guarantee = &mut self.guarantees[node.guarantee as usize];
                    guarantee.waiting = false;
                    if node.ready && guarantee.allows(class, now, &mut self.timers) {
                        let family = &mut self.families[node.family as usize];
                        guarantee.seat.take(family, &mut self.bands, node.head);
                    }
                }
            }
        }
        self.fired = fired;
    }

    /// Offers a class that has come to have something to send, and each ancestor that thereby has
    /// too. `woke` says that it was empty, and not just held back.
    fn rise(&mut self, mut class: ClassId, now: Nanos, mut woke: bool) {
        let mut offered = true;
        let head = self.nodes[class.index()].head;
        loop {
            let node = &mut self.nodes[class.index()];
            let family = &mut self.families[node.family as usize];
            let mut guarantee = self.guarantees.get_mut(node.guarantee as usize);
            if woke {
                node.max.iter_mut().for_each(|max| max.wake(now));
                guarantee
                    .iter_mut()
                    .for_each(|guarantee| guarantee.meter.wake(now));
                family.backlogged += 1;
                woke = family.backlogged == 1;
            }
            if offered {
                node.head = head;
                if let Some(due) = node.max.as_ref().and_then(|max| max.spent_until(now)) {
                    self.timers.set(due, Event::Max(class));
                    offered = false;
                } else {
                    node.ready = true;
                    node.seat.take(family, &mut self.bands, head);
                    if let Some(guarantee) = guarantee
                        && guarantee.allows(class, now, &mut self.timers)
                    {
                        guarantee.seat.take(family, &mut self.bands, head);
                    }
                    family.ready += 1;
                    offered = family.ready == 1;
                }
            }
            match family.parent {
                Some(parent) if woke || offered => class = parent,
                _ => return,
            }
        }
    }

    /// Picks a ready child at each level, down to a class with packets.
    fn descend(&mut self) -> ClassId {
        let mut family = &mut self.families[ROOT as usize];
        loop {
            assert!(
                family.busy != 0,
                "an algorithm picks a flow while any is active"
            );
            let position = family.busy.trailing_zeros() as u8;
            let band = &mut self.bands[family.band(position)];
            let Some(flow) = band.algorithm.pick() else {
                family.busy &= !(1 << position);
                continue;
            };
            let class = band.members[flow as usize];
            let node = &mut self.nodes[class.index()];
            if !node.ready {
                band.algorithm.served(flow, 0, None);
                if node.seat.band == position {
                    node.seat.taken = false;
                } else {
                    self.guarantees[node.guarantee as usize].seat.taken = false;
                }
                continue;
            }
            family.serving = position;
            match node.body {
                Body::Family(below) => family = &mut self.families[below as usize],
                _ => return class,
            }
        }
    }

    /// Charges a packet to its class, whose `next` packet is of that length, and to each ancestor.
    fn charge(&mut self, mut class: ClassId, len: u32, next: Option<u32>, now: Nanos) {
        let (mut ready, mut emptied) = (next.is_some(), next.is_none());
        let mut head = next.unwrap_or(len);
        loop {
            let node = &mut self.nodes[class.index()];
            let family = &mut self.families[node.family as usize];
            if let Some(max) = &mut node.max {
                max.charge(now, len);
                // With nothing to send it needs no timer: its maximum is checked when it rises.
                if ready && let Some(due) = max.spent_until(now) {
                    self.timers.set(due, Event::Max(class));
                    ready = false;
                }
            }
            (node.ready, node.head) = (ready, head);

            let seat = if family.serving == node.seat.band {
                node.seat.taken = ready;
                node.seat
            } else {
                if self.counts_packets {
                    self.bands[family.band(node.seat.band)]
                        .algorithm
                        .withdrawn(node.seat.flow);
                }
                let guarantee = &mut self.guarantees[node.guarantee as usize];
                guarantee.meter.charge(now, len);
                guarantee.seat.taken = ready && guarantee.allows(class, now, &mut self.timers);
                guarantee.seat
            };
            self.bands[family.band(seat.band)].algorithm.served(
                seat.flow,
                len,
                seat.taken.then_some(head),
            );

            family.ready -= u32::from(!ready);
            family.backlogged -= u32::from(emptied);
            let Some(parent) = family.parent else { return };
            (class, head) = (parent, len);
            (ready, emptied) = (family.ready > 0, family.backlogged == 0);
        }
    }
}

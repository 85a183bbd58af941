//! The full tree: minimums, maximums, priorities and flow queues, at any depth.
//!
//! A class is *ready* while it has a packet that every maximum from it down allows. Readiness is
//! kept exact, so a descent from a ready root always ends at a packet. The time here is the
//! link's: when the packet being chosen would start. A late caller therefore gets the schedule
//! that a punctual one would have had.

mod band;
mod build;
mod dequeue;
mod enqueue;
mod node;
mod timers;

use band::Band;
use node::{Body, Detail, Family, Guarantee, Node, Seat};
pub(crate) use timers::EARLY;
use timers::Timers;

use crate::algorithm::Any;
use crate::queue::{FlowTable, Overflow, Pool, Stamped};
use crate::{ClassId, Nanos, Packet};

/// How many arriving packets have their classes fetched into the cache together.
const STAGE: usize = 64;

/// The family of the link's children.
const ROOT: u32 = 0;

/// Which of a class's rates allows it to send again.
#[derive(Clone, Copy)]
enum Event {
    Min(ClassId),
    Max(ClassId),
}

pub(crate) struct Hierarchy<H> {
    /// These three are indexed by class. Only a node that has a minimum has a guarantee of its own.
    nodes: Vec<Node<H>>,
    details: Vec<Detail>,
    guarantees: Vec<Guarantee>,
    families: Vec<Family>,
    bands: Vec<Band>,
    timers: Timers<Event>,
    fired: Vec<Event>,
    pool: Pool<Stamped<H>>,
    flows: FlowTable,
    arriving: Vec<Packet<H>>,
    overflow: Overflow,
    /// The position of the link's band for the default priority.
    default_band: u32,
    /// Whether any algorithm wants to hear of every packet.
    counts_packets: bool,
    /// Set while it inherits packets.
    pub ignores_limits: bool,
}

impl Seat {
    #[inline(always)]
    fn take(&mut self, class: ClassId, family: &mut Family, bands: &mut [Band], head: u32) {
        if !self.taken {
            self.taken = true;
            bands[self.band as usize].activate(class, self.flow, head);
        }
        family.busy |= 1 << (self.band - family.bands);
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

impl<H> Hierarchy<H> {
    /// When something may next be sent, link permitting, or `None` if that is at once.
    #[inline]
    pub fn held_until(&self) -> Option<Nanos> {
        self.timers
            .earliest()
            .filter(|_| self.families[ROOT as usize].ready == 0)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.pool.len()
    }

    /// `None` if there is no such class.
    pub fn backlog(&self, class: ClassId) -> Option<u32> {
        let body = &self.details.get(class.index())?.body;
        let lone = self.nodes[class.index()].lone.is_some();
        (!matches!(body, Body::Removed)).then(|| body.size().packets() + u32::from(lone))
    }

    pub fn into_packets(self) -> impl Iterator<Item = (H, ClassId, u32)> {
        let lone = |(class, node): (u32, Node<H>)| {
            node.lone
                .map(|lone| (lone.packet, ClassId(class), lone.len.get()))
        };
        let packets = self
            .pool
            .into_packets()
            .chain((0..).zip(self.nodes).filter_map(lone));
        packets.map(|(stamped, class, len)| (stamped.0, class, len))
    }

    /// Forgets what the classes have sent. The tree must be empty.
    pub fn rewind(&mut self) {
        self.timers.clear();
        self.nodes.iter_mut().for_each(|node| node.max.rewind());
        for guarantee in &mut self.guarantees {
            guarantee.meter.rewind();
            guarantee.waiting = false;
        }
    }

    /// Reports one packet of `class` to the algorithm that it borrows from, at each level.
    fn tell_ancestors(&mut self, class: ClassId, tell: fn(&mut Any, u32)) {
        let mut next = Some(class);
        while let Some(class) = next {
            let node = &self.nodes[class.index()];
            let family = &self.families[node.family as usize];
            tell(
                &mut self.bands[node.seat.band as usize].algorithm,
                node.seat.flow,
            );
            next = family.parent;
        }
    }

    fn fire(&mut self, now: Nanos) {
        let mut fired = std::mem::take(&mut self.fired);
        self.timers.expire(now, &mut fired);
        for event in fired.drain(..) {
            match event {
                Event::Max(class) => self.rise(class, self.details[class.index()].head, now, false),
                Event::Min(class) => {
                    let node = &self.nodes[class.index()];
                    let guarantee = &mut self.guarantees[class.index()];
                    guarantee.waiting = false;
                    if node.ready && guarantee.allows(class, now, &mut self.timers) {
                        let family = &mut self.families[node.family as usize];
                        guarantee.seat.take(
                            class,
                            family,
                            &mut self.bands,
                            self.details[class.index()].head,
                        );
                    }
                }
            }
        }
        self.fired = fired;
    }

    /// Offers a class that has come to have something to send, and each ancestor that thereby has
    /// too. `woke` says that it was empty, and not just held back.
    #[inline(always)]
    fn rise(&mut self, mut class: ClassId, head: u32, now: Nanos, mut woke: bool) {
        let mut offered = true;

        loop {
            let node = &mut self.nodes[class.index()];
            let family = &mut self.families[node.family as usize];
            let mut guarantee = node
                .has_minimum
                .then(|| &mut self.guarantees[class.index()]);
            if woke {
                node.max.wake(now);
                guarantee
                    .iter_mut()
                    .for_each(|guarantee| guarantee.meter.wake(now));
                family.backlogged += 1;
                woke = family.backlogged == 1;
            }
            if offered {
                if let Some(due) = node.max.spent_until(now) {
                    self.timers.set(due, Event::Max(class));
                    self.details[class.index()].head = head;
                    offered = false;
                } else {
                    node.ready = true;
                    node.seat.take(class, family, &mut self.bands, head);
                    if let Some(guarantee) = guarantee
                        && guarantee.allows(class, now, &mut self.timers)
                    {
                        guarantee.seat.take(class, family, &mut self.bands, head);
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
}

//! The full tree: minimums, maximums, priorities and flow queues, at any depth.
//!
//! A class is *ready* while it has a packet that every maximum from it down allows. Readiness is
//! kept exact, so a descent from a ready root always ends at a packet. The time here is the
//! link's: when the packet being chosen would start. A late caller therefore gets the schedule
//! that a punctual one would have had.

mod band;
mod build;
mod bypass;
mod dequeue;
mod enqueue;
mod lending;
mod meter;
mod node;
mod release;
mod timers;

use band::Band;
use node::{Body, Detail, Family, Lent, Node, State, Terms};
pub(crate) use timers::EARLY;
use timers::Timers;

use crate::algorithm::Any;
use crate::queue::{FlowTable, Overflow, Pool, Stamped};
use crate::{ClassId, Nanos, Packet};

/// The family of the link's children.
const ROOT: u32 = 0;

/// Which of a class's rates allows it to send again.
#[derive(Clone, Copy)]
enum Event {
    Min(ClassId),
    Max(ClassId),
}

/// What a class did with its turn.
#[derive(Clone, Copy, Default)]
struct Service {
    bytes: u32,
    /// The length of its next packet, or a guess, if the maximums below it allow one.
    next: Option<u32>,
    emptied: bool,
    /// Whether the ring that it served has been all the way round.
    ends_round: bool,
}

impl Service {
    #[inline(always)]
    fn of_queue(bytes: u32, next: Option<u32>) -> Self {
        Self {
            bytes,
            next,
            emptied: next.is_none(),
            ends_round: false,
        }
    }
}

pub(crate) struct Hierarchy<H> {
    /// These three are indexed by class. `terms` ends at the last class that has any.
    nodes: Vec<Node<H>>,
    details: Vec<Detail>,
    terms: Vec<Terms>,
    lent: Vec<Lent>,
    /// Counts, and wraps, the bytes that went by a lent seat but within a minimum.
    assured: u32,
    families: Vec<Family>,
    bands: Vec<Band>,
    timers: Timers<Event>,
    fired: Vec<Event>,
    pool: Pool<Stamped<H>>,
    flows: FlowTable,
    arriving: Vec<Packet<H>>,
    /// Whether nearly all of the last stage took a bypass, and so needed nothing but its nodes.
    is_clear: bool,
    overflow: Overflow,
    /// The link's band for the default priority.
    default_band: u32,
    /// Whether any algorithm wants to hear of every packet.
    counts_packets: bool,
    /// Set while it inherits packets.
    pub ignores_limits: bool,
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
        let node = &self.nodes[class.index()];
        let outside = u32::from(node.lone.is_some()) + u32::from(node.passing);
        (!matches!(body, Body::Removed)).then(|| body.size().packets() + outside)
    }

    pub fn into_packets(mut self) -> impl Iterator<Item = (H, ClassId, u32)> {
        let mut passing = Vec::new();
        for band in &mut self.bands {
            while let Some((packet, len)) = band.bypass.pop(&mut self.pool) {
                let class = packet.class();
                passing.push((packet, class, len));
            }
        }
        let lone = |(class, node): (u32, Node<H>)| {
            node.lone
                .map(|lone| (lone.packet, ClassId(class), lone.len.get()))
        };
        let packets = self
            .pool
            .into_packets()
            .chain((0..).zip(self.nodes).filter_map(lone))
            .chain(passing);
        packets.map(|(stamped, class, len)| (stamped.0, class, len))
    }

    /// Forgets what the classes have sent. The tree must be empty.
    pub fn rewind(&mut self) {
        self.timers.clear();
        self.nodes.iter_mut().for_each(|node| node.max.rewind());
        for guarantee in self.terms.iter_mut().flat_map(|it| &mut it.guarantee) {
            guarantee.meter.rewind();
            guarantee.waiting = false;
        }
    }

    #[inline(always)]
    fn parent(&self, class: ClassId) -> Option<ClassId> {
        let band = &self.bands[self.nodes[class.index()].seat.band as usize];
        self.families[band.family as usize].parent
    }

    /// Reports one packet of `class` to the algorithm that it borrows from, at each level.
    fn tell_ancestors(&mut self, class: ClassId, tell: fn(&mut Any, u32)) {
        let mut next = Some(class);
        while let Some(class) = next {
            let seat = self.nodes[class.index()].seat;
            tell(&mut self.bands[seat.band as usize].algorithm, seat.flow);
            next = self.parent(class);
        }
    }

    fn fire(&mut self, now: Nanos) {
        let mut fired = std::mem::take(&mut self.fired);
        self.timers.expire(now, &mut fired);
        for event in fired.drain(..) {
            match event {
                Event::Max(class) => {
                    self.rise(class, self.details[class.index()].head, now, (false, true));
                }
                Event::Min(class) => {
                    if let Some(guarantee) = &mut self.terms[class.index()].guarantee {
                        guarantee.waiting = false;
                    }
                    if self.nodes[class.index()].state == State::Ready {
                        self.claim_minimum(class, self.details[class.index()].head, now);
                    }
                }
            }
        }
        self.fired = fired;
    }

    /// Seats a ready class among those under their minimums, if it is one.
    #[inline(always)]
    fn claim_minimum(&mut self, class: ClassId, head: u32, now: Nanos) {
        if let Some(guarantee) = &mut self.terms[class.index()].guarantee
            && guarantee.allows(class, now, &mut self.timers)
        {
            let band = &mut self.bands[guarantee.seat.band as usize];
            let family = &mut self.families[band.family as usize];
            guarantee.seat.take(class, family, band, head);
        }
    }

    /// Tells a class, and each ancestor that changes thereby, that it `woke` from being empty, or
    /// is `offered` a packet that the maximums below it allow, or both.
    #[inline(always)]
    fn rise(&mut self, mut class: ClassId, head: u32, now: Nanos, news: (bool, bool)) {
        let (mut woke, mut offered) = news;
        loop {
            let node = &mut self.nodes[class.index()];
            let band = &mut self.bands[node.seat.band as usize];
            let family = &mut self.families[band.family as usize];
            let parent = family.parent;
            if woke {
                node.max.wake(now);
                if node.has_terms
                    && let Some(guarantee) = &mut self.terms[class.index()].guarantee
                {
                    guarantee.meter.wake(now);
                }
                family.backlogged += 1;
                woke = family.backlogged == 1;
            }
            if offered && let Some(due) = node.max.spent_until(now) {
                self.timers.set(due, Event::Max(class));
                self.details[class.index()].head = head;
                (node.state, offered) = (State::Blocked, false);
            } else if offered {
                node.state = State::Ready;
                node.seat.take(class, family, band, head);
                family.ready += 1;
                offered = family.ready == 1;
                if node.has_terms {
                    self.claim_minimum(class, head, now);
                    if !self.terms[class.index()].lent.is_empty() {
                        self.take_lent_seats(class, head);
                    }
                }
            }
            match parent {
                Some(parent) if woke || offered => class = parent,
                _ => return,
            }
        }
    }
}

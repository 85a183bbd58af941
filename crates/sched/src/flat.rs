//! The tree of depth one: FIFOs that share the link by weight, and pay for nothing else.

use prefetch_index::prefetch_index;

use crate::algorithm::{Algorithm, Any, Turn, with_algorithm};
use crate::pace::Pace;
use crate::packet::{FULL_FRAME, STAGE, planned_len};
use crate::queue::{Fifo, Overflow, Pool, Queues, Size};
use crate::{Cause, ClassId, Departure, Dropped, MAX_LEN, Nanos, Packet, Queue, Tree, Weight};

/// Up to this many classes, copying packets aside to prefetch for them costs more than it saves.
const CACHED_CLASSES: usize = 1 << 18;

#[derive(Clone, Copy, Default)]
struct Leaf {
    packets: Fifo,
    /// 0 for a class that was removed.
    limit: u32,
    /// The longest packet that the algorithm knows to expect.
    largest: u32,
}

pub(crate) struct Flat<H> {
    algorithm: Any,
    leaves: Vec<Leaf>,
    pool: Pool<H>,
    arriving: Vec<Packet<H>>,
    overflow: Overflow,
    /// Set while it inherits packets.
    pub ignores_limits: bool,
}

impl<H> Flat<H> {
    pub fn new(tree: &Tree) -> Self {
        let mut flat = Self {
            algorithm: Any::new(tree.algorithm),
            leaves: Vec::with_capacity(tree.classes.len()),
            pool: Pool::new(tree.limits),
            arriving: Vec::with_capacity(STAGE),
            overflow: Overflow::default(),
            ignores_limits: false,
        };
        for (id, class) in (0..).map(ClassId).zip(&tree.classes) {
            flat.open(id, class.weight);
            if let Queue::Fifo { limit } = class.queue {
                flat.leaves[id.index()].limit = limit;
            }
        }
        flat
    }

    /// Adds a class after the last, or in the place of one that was closed.
    pub fn open(&mut self, class: ClassId, weight: Weight) {
        self.leaves
            .resize(self.leaves.len().max(class.index() + 1), Leaf::default());
        self.leaves[class.index()] = Leaf {
            packets: Fifo::default(),
            limit: u32::MAX,
            largest: FULL_FRAME,
        };
        self.set_weight(class, weight);
    }

    pub fn close(&mut self, class: ClassId) {
        self.leaves[class.index()].limit = 0;
        self.algorithm.set_weight(class.0, None);
    }

    pub fn set_weight(&mut self, class: ClassId, weight: Weight) {
        self.algorithm.set_weight(class.0, Some(weight));
    }

    /// `None` if there is no such class.
    pub fn backlog(&self, class: ClassId) -> Option<u32> {
        let leaf = self
            .leaves
            .get(class.index())
            .filter(|leaf| leaf.limit > 0)?;
        Some(leaf.packets.size.packets())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.pool.len()
    }

    pub fn into_packets(self) -> impl Iterator<Item = (H, ClassId, u32)> {
        self.pool.into_packets()
    }

    #[inline]
    pub fn enqueue(
        &mut self,
        packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        if self.leaves.len() <= CACHED_CLASSES {
            self.queue_all(packets, dropped);
        } else {
            self.queue_in_stages(packets, dropped);
        }
    }

    /// Short loops that write nothing let the cache misses of many packets overlap.
    #[inline(never)]
    fn queue_in_stages(
        &mut self,
        mut packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        let (mut arriving, mut more) = (std::mem::take(&mut self.arriving), true);
        while more {
            arriving.extend(packets.by_ref().take(STAGE));
            more = arriving.len() == STAGE;
            for packet in &arriving {
                prefetch_index(&self.leaves, packet.class.index());
            }
            for packet in &arriving {
                self.algorithm.prefetch(packet.class.0);
            }
            self.queue_all(arriving.drain(..), dropped);
        }
        self.arriving = arriving;
    }

    #[inline]
    fn queue_all(
        &mut self,
        mut packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        loop {
            let Self {
                algorithm,
                leaves,
                pool,
                ..
            } = self;
            let unusual =
                with_algorithm!(algorithm, algorithm => enqueue(algorithm, leaves, pool, packets));
            let Some((packet, rest)) = unusual else {
                return;
            };
            packets = rest;
            self.admit(packet, dropped);
        }
    }

    /// Drops a packet that `enqueue` stopped at, or prepares for it and queues it.
    #[cold]
    fn admit(&mut self, packet: Packet<H>, dropped: &mut Vec<Dropped<H>>) {
        let (class, len) = (packet.class, packet.len);
        let leaf = self.leaves.get_mut(class.index());
        let Some(leaf) = leaf.filter(|leaf| leaf.limit > 0 && packet.fits(MAX_LEN)) else {
            return dropped.push(packet.dropped(Cause::Invalid));
        };
        if leaf.packets.size.packets() >= leaf.limit && !self.ignores_limits {
            return dropped.push(packet.dropped(Cause::Limit));
        }
        if len > leaf.largest {
            leaf.largest = planned_len(len);
            self.algorithm.set_largest(class.0, leaf.largest);
        }
        if !Overflow::make_room(self, (class, len), dropped) {
            return dropped.push(packet.dropped(Cause::Full));
        }
        push(
            &mut self.algorithm,
            &mut self.leaves[class.index()],
            &mut self.pool,
            packet,
        );
    }

    #[inline]
    pub fn dequeue(
        &mut self,
        link: &mut Pace,
        (now, max): (Nanos, usize),
        send: impl FnMut(Departure<H>),
    ) -> usize {
        let (Some(budget), 1..) = (link.budget(now), max) else {
            return 0;
        };
        let Self {
            algorithm,
            leaves,
            pool,
            ..
        } = self;
        with_algorithm!(algorithm, algorithm => dequeue(algorithm, leaves, pool, link, (budget, max), send))
    }
}

#[inline(always)]
fn push<H, A: Algorithm + ?Sized>(
    algorithm: &mut A,
    leaf: &mut Leaf,
    pool: &mut Pool<H>,
    packet: Packet<H>,
) {
    let Packet {
        handle, class, len, ..
    } = packet;
    algorithm.arrived(class.0);
    if leaf.packets.push(pool, handle, class, len) {
        algorithm.activate(class.0, len);
    }
}

/// Queues packets up to one that needs more than that, and returns it with the rest.
// Each loop is a function of its own, so that its arguments are known not to overlap.
#[inline(never)]
fn enqueue<H, A: Algorithm + ?Sized, I: Iterator<Item = Packet<H>>>(
    algorithm: &mut A,
    leaves: &mut [Leaf],
    pool: &mut Pool<H>,
    mut packets: I,
) -> Option<(Packet<H>, I)> {
    while let Some(packet) = packets.next() {
        match leaves.get_mut(packet.class.index()) {
            Some(leaf)
                if packet.fits(leaf.largest)
                    && leaf.packets.size.packets() < leaf.limit
                    && pool.has_room(packet.len) =>
            {
                push(algorithm, leaf, pool, packet);
            }
            _ => return Some((packet, packets)),
        }
    }
    None
}

/// Sends up to `max` packets, each of which has at most `budget` bytes ahead of it.
#[inline(never)]
fn dequeue<H, A: Algorithm + ?Sized>(
    algorithm: &mut A,
    leaves: &mut [Leaf],
    pool: &mut Pool<H>,
    link: &mut Pace,
    (budget, max): (u64, usize),
    mut send: impl FnMut(Departure<H>),
) -> usize {
    let start = *link;
    // The bytes sent, and how many more packets may be.
    let mut progress = (0, max);
    let goes_on = |(sent, room): (u64, usize)| sent <= budget && room > 0;
    while goes_on(progress)
        && let Some(Turn { flow, bytes }) = algorithm.pick()
    {
        let before = progress.0;
        let end = before + u64::from(bytes);
        let next = leaves[flow as usize].packets.pop_while(
            pool,
            &mut progress,
            #[inline(always)]
            |(sent, room), handle, len| {
                let at = start.after(*sent).free_at();
                send(Departure {
                    handle,
                    class: ClassId(flow),
                    len,
                    at,
                    marked: false,
                });
                (*sent, *room) = (*sent + u64::from(len), *room - 1);
            },
            |&progress, next| progress.0 + u64::from(next) <= end && goes_on(progress),
        );
        algorithm.served(flow, (progress.0 - before) as u32, next);
    }
    *link = start.after(progress.0);
    max - progress.1
}

impl<H> Queues<H> for Flat<H> {
    type Handle = H;

    fn pool(&self) -> &Pool<H> {
        &self.pool
    }

    fn overflow(&mut self) -> &mut Overflow {
        &mut self.overflow
    }

    fn size(&self, class: ClassId) -> Size {
        self.leaves[class.index()].packets.size
    }

    fn separates_flows(&self, _class: ClassId) -> bool {
        false
    }

    fn evict(&mut self, class: ClassId) -> Option<(H, u32)> {
        self.algorithm.withdrawn(class.0);
        self.leaves[class.index()].packets.pop(&mut self.pool)
    }
}

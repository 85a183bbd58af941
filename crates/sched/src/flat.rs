//! The tree of depth one: FIFOs that share the link by weight, and pay for nothing else.

use crate::algorithm::{Algorithm, Any, with_algorithm};
use crate::pace::Pace;
use crate::queue::{Fifo, Overflow, Pool, Queues, Size};
use crate::{Cause, ClassId, Departure, Dropped, Nanos, Packet, Queue, Tree, Weight};

#[derive(Clone, Copy, Default)]
struct Leaf {
    packets: Fifo,
    /// 0 for a class that was removed.
    limit: u32,
}

pub(crate) struct Flat {
    algorithm: Any,
    leaves: Vec<Leaf>,
    overflow: Overflow,
}

impl Flat {
    pub fn new(tree: &Tree) -> Self {
        let algorithm = Any::new(tree.algorithm);
        let mut flat = Self {
            algorithm,
            leaves: Vec::new(),
            overflow: Overflow::default(),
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
        self.leaves[class.index()].limit = u32::MAX;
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
        Some(leaf.packets.size.packets)
    }

    #[inline]
    pub fn enqueue<H>(
        &mut self,
        pool: &mut Pool<H>,
        packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        let Self {
            algorithm,
            leaves,
            overflow,
        } = self;
        with_algorithm!(algorithm, algorithm => {
            enqueue(algorithm, leaves, overflow, pool, packets, dropped);
        });
    }

    #[inline]
    pub fn dequeue<H>(
        &mut self,
        pool: &mut Pool<H>,
        link: &mut Pace,
        (now, max): (Nanos, usize),
        send: impl FnMut(Departure<H>),
    ) -> usize {
        with_algorithm!(&mut self.algorithm, algorithm => {
            dequeue(algorithm, &mut self.leaves, pool, link, (now, max), send)
        })
    }
}

// Each loop is a function of its own, so that its arguments are known not to overlap.
#[inline(never)]
fn enqueue<H, A: Algorithm + ?Sized>(
    algorithm: &mut A,
    leaves: &mut [Leaf],
    overflow: &mut Overflow,
    pool: &mut Pool<H>,
    packets: impl Iterator<Item = Packet<H>>,
    dropped: &mut Vec<Dropped<H>>,
) {
    packets.for_each(|packet| {
        let (class, len) = (packet.class, packet.len);
        let Some(leaf) = leaves.get(class.index()).filter(|_| packet.has_valid_len()) else {
            return refuse(packet, Cause::Invalid, dropped);
        };
        if leaf.packets.size.packets >= leaf.limit {
            return refuse(
                packet,
                if leaf.limit == 0 {
                    Cause::Invalid
                } else {
                    Cause::Limit
                },
                dropped,
            );
        }
        if !pool.has_room(len)
            && !overflow.make_room(
                pool,
                &mut (&mut *algorithm, &mut *leaves),
                (class, len),
                dropped,
            )
        {
            return refuse(packet, Cause::Full, dropped);
        }
        let queue = &mut leaves[class.index()].packets;
        let was_idle = queue.size.packets == 0;
        queue.push(pool, packet, 0);
        algorithm.arrived(class.0);
        if was_idle {
            algorithm.activate(class.0, len);
        }
    });
}

#[inline(always)]
fn refuse<H>(packet: Packet<H>, cause: Cause, dropped: &mut Vec<Dropped<H>>) {
    std::hint::cold_path();
    dropped.push(packet.dropped(cause));
}

#[inline(never)]
fn dequeue<H, A: Algorithm + ?Sized>(
    algorithm: &mut A,
    leaves: &mut [Leaf],
    pool: &mut Pool<H>,
    link: &mut Pace,
    (now, max): (Nanos, usize),
    mut send: impl FnMut(Departure<H>),
) -> usize {
    let mut clock = *link;
    let mut sent = 0;
    while sent < max && clock.is_free(now) {
        let Some(flow) = algorithm.pick() else { break };
        let queue = &mut leaves[flow as usize].packets;
        let (handle, len) = queue
            .pop(pool)
            .expect("an algorithm picks only active flows");
        algorithm.served(flow, len, queue.head_len(pool));
        send(Departure {
            handle,
            class: ClassId(flow),
            len,
            at: clock.free_at(),
            marked: false,
        });
        clock.send(len);
        sent += 1;
    }
    *link = clock;
    sent
}

impl<H, A: Algorithm + ?Sized> Queues<H> for (&mut A, &mut [Leaf]) {
    fn size(&self, class: ClassId) -> Size {
        self.1[class.index()].packets.size
    }

    fn separates_flows(&self, _class: ClassId) -> bool {
        false
    }

    fn evict(&mut self, pool: &mut Pool<H>, class: ClassId) -> Option<(H, u32)> {
        self.0.withdrawn(class.0);
        self.1[class.index()].packets.pop(pool)
    }
}

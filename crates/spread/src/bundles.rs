//! The paper's table of flow bundle queues.
//!
//! A worker owns a bundle by taking its state out of the table, so two can never own the same one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::ready::{Pick, Ready, Weight};

/// Ends the list of free nodes.
const NONE: u32 = u32::MAX;

/// A bundle that a worker owns.
pub(crate) struct Claim<S> {
    pub bundle: usize,
    pub state: Box<S>,
    /// How many of the worker's packets are this bundle's.
    pub packets: usize,
}

/// Says which bundles hold more than their share of the room. It is a hint, and orders nothing.
#[derive(Clone)]
pub(crate) struct Crowding {
    flags: Arc<[AtomicBool]>,
    share: u32,
}

impl Crowding {
    pub fn new(bundles: usize, share: usize) -> Self {
        Self {
            flags: (0..bundles).map(|_| AtomicBool::new(false)).collect(),
            share: share as u32,
        }
    }

    pub fn is_crowded(&self, bundle: usize) -> bool {
        self.flags[bundle].load(Relaxed)
    }

    #[inline]
    fn note(&self, bundle: usize, before: u32, after: u32) {
        if (before > self.share) != (after > self.share) {
            self.flags[bundle].store(after > self.share, Relaxed);
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Queue {
    head: u32,
    tail: u32,
    len: u32,
    weight: Weight,
}

struct Node<P> {
    packet: Option<P>,
    next: u32,
}

pub(crate) struct Bundles<P, S> {
    /// `None` while a worker owns the bundle, and for the bundles of other desks.
    states: Box<[Option<Box<S>>]>,
    queues: Box<[Queue]>,
    nodes: Vec<Node<P>>,
    free: u32,
    /// The bundles that have packets and no owner.
    ready: Ready,
    /// The packets ever taken from the queues.
    served: u64,
    queued: usize,
    owned: usize,
    crowding: Crowding,
}

impl<P, S> Bundles<P, S> {
    /// `states` has a power of two for its length.
    pub fn new(states: Box<[Option<Box<S>>]>, capacity: usize, crowding: Crowding) -> Self {
        Self {
            queues: vec![Queue::default(); states.len()].into(),
            nodes: Vec::with_capacity(capacity),
            free: NONE,
            ready: Ready::default(),
            served: 0,
            queued: 0,
            owned: 0,
            states,
            crowding,
        }
    }

    #[inline]
    pub fn of(&self, flow: u32) -> usize {
        flow as usize & (self.states.len() - 1)
    }

    /// The packets in all the queues.
    pub fn queued(&self) -> usize {
        self.queued
    }

    pub fn has_packets(&self, bundle: usize) -> bool {
        self.queues[bundle].len > 0
    }

    /// The packets that a bundle has, and that all the others have.
    pub fn backlogs(&self, bundle: usize) -> (usize, usize) {
        let own = self.queues[bundle].len as usize;
        (own, self.queued - own)
    }

    pub fn is_light(&self, bundle: usize) -> bool {
        self.queues[bundle].weight.rank(self.served) == 0
    }

    /// Whether a bundle waits for a worker.
    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Whether every state is in the table, and no packet.
    pub fn is_at_rest(&self) -> bool {
        self.queued == 0 && self.owned == 0
    }

    /// The state of a flow's bundle, in a table that is at rest.
    #[inline]
    pub fn state(&mut self, flow: u32) -> &mut S {
        self.states[self.of(flow)]
            .as_mut()
            .expect("a packet's flow never changes")
    }

    #[inline]
    pub fn push(&mut self, bundle: usize, packet: P) {
        let packet = Some(packet);
        let mut index = self.free;
        if let Some(node) = self.nodes.get_mut(index as usize) {
            self.free = node.next;
            node.packet = packet;
        } else {
            index = self.nodes.len() as u32;
            self.nodes.push(Node { packet, next: NONE });
        }
        let queue = &mut self.queues[bundle];
        if queue.len > 0 {
            self.nodes[queue.tail as usize].next = index;
        } else {
            queue.head = index;
            if self.states[bundle].is_some() {
                self.ready.push(bundle, queue.weight.rank(self.served));
            }
        }
        queue.tail = index;
        queue.len += 1;
        self.queued += 1;
        self.crowding.note(bundle, queue.len - 1, queue.len);
    }

    /// Takes ownership of a bundle that waits.
    pub fn claim(&mut self, pick: Pick) -> Option<Claim<S>> {
        let bundle = self.ready.pop(pick)?;
        let state = self.states[bundle].take();
        self.owned += 1;
        Some(Claim {
            bundle,
            state: state.expect("a ready bundle has no owner"),
            packets: 0,
        })
    }

    /// Moves up to `most` packets of an owned bundle to `packets`.
    pub fn take(&mut self, claim: &mut Claim<S>, most: usize, packets: &mut Vec<P>) {
        let queue = &mut self.queues[claim.bundle];
        let count = queue.len.min(most as u32);
        for _ in 0..count {
            let index = queue.head;
            let node = &mut self.nodes[index as usize];
            packets.extend(node.packet.take());
            queue.head = node.next;
            node.next = self.free;
            self.free = index;
        }
        (self.crowding).note(claim.bundle, queue.len, queue.len - count);
        queue.len -= count;
        queue.weight.add(count as u16, self.served);
        self.served += u64::from(count);
        claim.packets = count as usize;
        self.queued -= claim.packets;
    }

    /// Gives up a bundle. If it has packets, it waits again.
    pub fn release(&mut self, claim: Claim<S>) {
        self.states[claim.bundle] = Some(claim.state);
        self.owned -= 1;
        if self.has_packets(claim.bundle) {
            let rank = self.queues[claim.bundle].weight.rank(self.served);
            self.ready.push(claim.bundle, rank);
        }
    }

    /// Takes a bundle's state for good.
    pub fn remove_state(&mut self, bundle: usize) -> Option<S> {
        self.states[bundle].take().map(|state| *state)
    }
}

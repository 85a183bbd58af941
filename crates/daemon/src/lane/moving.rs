//! Moves a flow to another class without reordering it.
//!
//! While a flow's label may still change, its packets in the queues are counted. A packet that a
//! new label sends to another class is held back until that count is zero. It would have waited
//! behind them anyway. Packets that differ in class under one label, as by DSCP, never wait.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use fairwire_packet::Label;
use fairwire_sched::{ClassId, Packet};

use super::inspection::{Inspection, Sighting};

/// What an intake may hold back. Past that, a flow stays where it is for a while longer.
pub(super) const HELD_FRAMES: usize = 8192;
pub(super) const HELD_BYTES: usize = 16 << 20;

/// Counts up at a lane's intakes, and down at its outlet.
///
/// Relaxed order is enough. A packet reaches the outlet through a mailbox or a lock, which carries
/// its ticket along, and an intake that reads a count of zero needs nothing but that fact.
pub(super) struct Turnstile {
    /// For each side of each flow.
    sides: Box<[Side]>,
    /// For each buffer, one more than the side that it is counted to, or zero.
    tickets: Box<[AtomicU32]>,
}

#[derive(Default)]
struct Side {
    queued: AtomicU32,
    /// The class that they are in, or [`SEVERAL`].
    class: AtomicU32,
    /// The label that the first of them had.
    label: AtomicU64,
}

const SEVERAL: u32 = u32::MAX;

/// A packet, and the label that chose its class.
type Labelled = (Packet<u32>, Label);

impl Turnstile {
    pub fn new(handles: usize) -> Self {
        Self {
            sides: (0..Inspection::sides()).map(|_| Side::default()).collect(),
            tickets: (0..handles).map(|_| AtomicU32::new(0)).collect(),
        }
    }

    /// The one class that `side` has counted packets in.
    fn class(&self, side: u32) -> Option<ClassId> {
        let side = &self.sides[side as usize];
        let class = side.class.load(Relaxed);
        (side.queued.load(Relaxed) > 0 && class != SEVERAL).then_some(ClassId(class))
    }

    #[inline]
    fn is_open(&self, side: u32, (packet, label): &Labelled) -> bool {
        let side = &self.sides[side as usize];
        side.queued.load(Relaxed) == 0
            || side.label.load(Relaxed) == label.bits()
            || side.class.load(Relaxed) == packet.class.0
    }

    /// Counts a packet, and hands it on.
    fn enter(&self, side: u32, (packet, label): Labelled) -> Packet<u32> {
        self.tickets[packet.handle as usize].store(side + 1, Relaxed);
        let side = &self.sides[side as usize];
        if side.queued.fetch_add(1, Relaxed) == 0 {
            side.class.store(packet.class.0, Relaxed);
            side.label.store(label.bits(), Relaxed);
        } else if side.class.load(Relaxed) != packet.class.0 {
            side.class.store(SEVERAL, Relaxed);
        }
        packet
    }

    /// The packet in this buffer has been released or dropped.
    #[inline]
    pub fn leave(&self, handle: u32) {
        let ticket = &self.tickets[handle as usize];
        if let Some(side) = ticket.load(Relaxed).checked_sub(1) {
            ticket.store(0, Relaxed);
            self.sides[side as usize].queued.fetch_sub(1, Relaxed);
        }
    }
}

/// The packets that one intake holds back.
pub(super) struct Holding {
    turnstile: Arc<Turnstile>,
    /// By side. The order is fixed, so that a simulation repeats.
    held: BTreeMap<u32, VecDeque<Labelled>>,
    frames: usize,
    bytes: usize,
}

impl Holding {
    pub fn new(turnstile: Arc<Turnstile>) -> Self {
        Self {
            turnstile,
            held: BTreeMap::new(),
            frames: 0,
            bytes: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Adds `packet` to `out`, now or at a later [`release`](Self::release).
    #[inline]
    pub fn pass(&mut self, packet: Packet<u32>, sighting: Sighting, out: &mut Vec<Packet<u32>>) {
        let (side, packet) = (sighting.side, (packet, sighting.label));
        if !self.turnstile.is_open(side, &packet) || self.held.contains_key(&side) {
            return self.hold(side, packet, out);
        }
        out.push(match sighting.is_final {
            true => packet.0,
            false => self.turnstile.enter(side, packet),
        });
    }

    #[cold]
    fn hold(&mut self, side: u32, packet: Labelled, out: &mut Vec<Packet<u32>>) {
        self.frames += 1;
        self.bytes += packet.0.len as usize;
        self.held.entry(side).or_default().push_back(packet);
        if self.frames > HELD_FRAMES || self.bytes > HELD_BYTES {
            self.give_up(side, out);
        }
    }

    /// Sends what is held of `side` after its earlier packets, into their class if they have one.
    fn give_up(&mut self, side: u32, out: &mut Vec<Packet<u32>>) {
        for (mut packet, label) in self.held.remove(&side).unwrap_or_default() {
            packet.class = self.turnstile.class(side).unwrap_or(packet.class);
            self.frames -= 1;
            self.bytes -= packet.len as usize;
            out.push(self.turnstile.enter(side, (packet, label)));
        }
    }

    /// Adds to `out` the packets that nothing of their flow is ahead of in another class.
    pub fn release(&mut self, out: &mut Vec<Packet<u32>>) {
        let turnstile = &*self.turnstile;
        self.held.retain(|&side, held| {
            while let Some(packet) = held.pop_front_if(|packet| turnstile.is_open(side, packet)) {
                self.frames -= 1;
                self.bytes -= packet.0.len as usize;
                out.push(turnstile.enter(side, packet));
            }
            !held.is_empty()
        });
    }

    /// Adds to `out` all that is held, in an order that is safe.
    pub fn empty(&mut self, out: &mut Vec<Packet<u32>>) {
        while let Some((&side, _)) = self.held.first_key_value() {
            self.give_up(side, out);
        }
    }
}

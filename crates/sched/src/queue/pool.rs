//! The bounded store of every queued packet.

use super::END;
use crate::{ClassId, Limits};

/// How much a queue holds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size {
    pub packets: u32,
    pub bytes: u64,
}

impl Size {
    #[inline]
    pub fn add(&mut self, len: u32) {
        self.packets += 1;
        self.bytes += u64::from(len);
    }

    #[inline]
    pub fn remove(&mut self, len: u32) {
        self.packets -= 1;
        self.bytes -= u64::from(len);
    }
}

pub(super) struct Slot<H> {
    pub handle: Option<H>,
    pub len: u32,
    pub next: u32,
}

/// What a FIFO never reads back, kept out of its way.
#[derive(Clone, Copy)]
pub(super) struct Label {
    pub class: ClassId,
    /// For flow queues: the arrival time and whether the packet may be marked.
    pub note: u32,
}

pub(crate) struct Pool<H> {
    pub(super) slots: Vec<Slot<H>>,
    pub(super) labels: Vec<Label>,
    /// A stack, so that a light load keeps reusing the few slots that are in the cache.
    free: Vec<u32>,
    pub(super) limits: Limits,
    bytes: u64,
}

impl<H> Pool<H> {
    /// Reserves all the memory that it can need, and touches none of it.
    pub fn new(limits: Limits) -> Self {
        let packets = limits.packets as usize;
        Self {
            slots: Vec::with_capacity(packets),
            labels: Vec::with_capacity(packets),
            free: Vec::with_capacity(packets),
            limits,
            bytes: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    #[inline]
    pub(super) fn has_slot(&self) -> bool {
        !self.free.is_empty() || self.slots.len() < self.limits.packets as usize
    }

    #[inline]
    pub fn has_room(&self, len: u32) -> bool {
        self.has_slot() && self.bytes + u64::from(len) <= self.limits.bytes
    }

    #[inline]
    pub(super) fn store(&mut self, handle: H, len: u32, label: Label) -> u32 {
        self.bytes += u64::from(len);
        let index = self.free.pop().unwrap_or_else(|| self.grow(label));
        self.slots[index as usize] = Slot {
            handle: Some(handle),
            len,
            next: END,
        };
        self.labels[index as usize] = label;
        index
    }

    #[cold]
    fn grow(&mut self, label: Label) -> u32 {
        self.slots.push(Slot {
            handle: None,
            len: 0,
            next: END,
        });
        self.labels.push(label);
        self.slots.len() as u32 - 1
    }

    /// Frees a slot. Returns its handle, its length and the slot after it.
    #[inline]
    pub(super) fn take(&mut self, index: u32) -> Option<(H, u32, u32)> {
        let slot = self.slots.get_mut(index as usize)?;
        let taken = (slot.handle.take()?, slot.len, slot.next);
        self.bytes -= u64::from(slot.len);
        self.free.push(index);
        Some(taken)
    }

    /// Every packet, with its class and length.
    pub fn into_packets(self) -> impl Iterator<Item = (H, ClassId, u32)> {
        let slots = self.slots.into_iter().zip(self.labels);
        slots.filter_map(|(slot, label)| Some((slot.handle?, label.class, slot.len)))
    }
}

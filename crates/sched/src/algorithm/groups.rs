//! QFQ's groups and buckets (Checconi, Rizzo and Valente, 2013), which QFQ+ uses too.
//!
//! An entry whose largest packet lasts at most 2^i in virtual time belongs to group i, and waits
//! in the bucket of its start rounded down to that slot. A group starts with its first bucket
//! and finishes two slots later. Among groups that are eligible and ready, the order of indexes
//! is the order of finishes, so the next to serve is the lowest bit of one word.

use std::iter::successors;

use prefetch_index::prefetch_index;

use super::virtual_time::{Epoch, Tag, VirtualTime, byte_span, bytes_in};
use super::{NONE, entry};
use crate::Weight;

const BUCKETS: usize = 32;

#[derive(Clone, Default)]
struct Entry {
    /// Where its next service starts or, while it is idle, where its last one finished.
    start: Tag,
    byte: u64,
    /// The next entry in its bucket.
    next: u32,
    epoch: Epoch,
    weight: Weight,
    /// The group that it joins next, and the one that holds it, or 0.
    group: u8,
    held_by: u8,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    first: u32,
    last: u32,
}

#[derive(Clone, Default)]
struct Group {
    start: Tag,
    /// Bit k is set if the bucket k slots after `start` has entries.
    occupied: u32,
    /// Indexed by slot number, modulo the ring's size.
    buckets: [Bucket; BUCKETS],
}

#[derive(Default)]
pub(super) struct Groups {
    pub time: VirtualTime,
    /// A group with entries is in one of these two: blocked if a higher group that is eligible
    /// and ready finishes before it.
    ready: u64,
    blocked: u64,
    /// Groups that have started. The bits of empty groups mean nothing.
    eligible: u64,
    /// The groups from index `lowest` to the highest in use: most trees need one or two.
    groups: Vec<Group>,
    lowest: u32,
    entries: Vec<Entry>,
}

#[inline]
fn ring_index(start: Tag, group: u32) -> usize {
    (start.0 >> group) as usize % BUCKETS
}

impl Groups {
    /// Sets an entry's weight and largest service. It changes group when it is next inserted.
    pub fn shape(&mut self, id: u32, weight: Weight, largest: u32) {
        let state = entry(&mut self.entries, id);
        let byte = byte_span(weight);
        let index = (byte * u64::from(largest)).next_power_of_two().ilog2();
        (state.byte, state.weight, state.group) = (byte, weight, index as u8);
        if self.groups.is_empty() {
            self.lowest = index;
        }
        let missing = self.lowest.saturating_sub(index);
        self.groups
            .splice(..0, (0..missing).map(|_| Group::default()));
        self.lowest -= missing;
        entry(&mut self.groups, index - self.lowest);
    }

    /// Forgets an entry's lead or lag. If it is in a bucket, this takes time in proportion to the
    /// size of its group.
    pub fn restart(&mut self, id: u32) {
        let index = self.entries[id as usize].held_by.into();
        if index != 0 {
            self.remove(id, index);
        }
        self.entries[id as usize].start = self.time.now();
        if index != 0 {
            self.insert(id)
        } else {
            self.rest(id)
        }
    }

    fn remove(&mut self, id: u32, index: u32) {
        let group = &mut self.groups[(index - self.lowest) as usize];
        for offset in (0..BUCKETS as u64).filter(|offset| group.occupied & 1 << offset != 0) {
            let bucket = &mut group.buckets[ring_index(group.start.plus(offset << index), index)];
            let after =
                |&at: &u32| Some(self.entries[at as usize].next).filter(|&next| next != NONE);
            let next = self.entries[id as usize].next;
            if bucket.first == id {
                bucket.first = next;
                match (next, offset) {
                    (NONE, 0) => self.advance(index),
                    (NONE, _) => group.occupied &= !(1 << offset),
                    _ => {}
                }
                return;
            }
            if let Some(before) =
                successors(Some(bucket.first), after).find(|at| after(at) == Some(id))
            {
                self.entries[before as usize].next = next;
                if next == NONE {
                    bucket.last = before;
                }
                return;
            }
        }
    }

    #[inline]
    pub fn prefetch(&self, id: u32) {
        prefetch_index(&self.entries, id as usize);
    }

    #[inline]
    fn group(&self, index: u32) -> &Group {
        &self.groups[(index - self.lowest) as usize]
    }

    /// When the first eligible, ready group above `index` finishes.
    #[inline]
    fn finish_above(&self, index: u32) -> Option<Tag> {
        let above = self.ready & self.eligible & (!1 << index);
        let next = above.trailing_zeros();
        (above != 0).then(|| self.group(next).start.plus(2 << next))
    }

    /// Puts a group whose start has changed into the sets where it belongs.
    #[inline]
    fn classify(&mut self, index: u32, start: Tag) {
        let bit = 1 << index;
        let started = !start.is_after(self.time.now());
        self.eligible = self.eligible & !bit | u64::from(started) << index;
        let finish = start.plus(2 << index);
        let blocked = self
            .finish_above(index)
            .is_some_and(|above| finish.is_after(above));
        self.blocked = self.blocked & !bit | u64::from(blocked) << index;
        self.ready = self.ready & !bit | u64::from(!blocked) << index;
    }

    /// An ineligible group starts at the next multiple of its slot. So when the time moves on
    /// from `before`, every group up to the highest bit that changed has started.
    #[inline]
    fn start_groups(&mut self, before: Tag) {
        self.eligible |=
            (u64::MAX >> 1) >> ((before.0 ^ self.time.now().0) | 1).leading_zeros() << 1;
    }

    /// Moves the system's time on by `bytes` served.
    #[inline(always)]
    pub fn serve(&mut self, bytes: u32) {
        let before = self.time.now();
        self.time.serve(bytes);
        if (self.ready | self.blocked) & !self.eligible != 0 {
            self.start_groups(before);
        }
    }

    /// How many bytes the entry at the front can send before another could take its place.
    #[inline(always)]
    pub fn reach(&self, id: u32) -> u32 {
        let state = &self.entries[id as usize];
        let slot = 1 << state.group;
        let rivals = self.ready & !self.eligible & (slot - 1);
        if rivals != 0 {
            0
        } else {
            bytes_in(!state.start.0 & (slot - 1), state.weight)
        }
    }

    /// Moves an entry's start on by `bytes`. Returns whether it still belongs in its bucket.
    #[inline(always)]
    pub fn charge(&mut self, id: u32, bytes: u32) -> bool {
        let state = &mut self.entries[id as usize];
        let before = state.start;
        state.start = before.plus(u64::from(bytes) * state.byte);
        (before.0 ^ state.start.0) >> state.group == 0 && state.group == state.held_by
    }

    /// Notes that an entry in no bucket has nothing more to send.
    #[inline(always)]
    pub fn rest(&mut self, id: u32) {
        let state = &mut self.entries[id as usize];
        (state.epoch, state.held_by) = (self.time.epoch(), 0);
    }

    /// Inserts an entry that was idle.
    #[inline(always)]
    pub fn wake(&mut self, id: u32) {
        let now = self.time.now();
        let Entry {
            start: finish,
            epoch,
            group,
            ..
        } = self.entries[id as usize];
        let recent = self.time.is_recent(epoch);
        if !(recent && finish.is_after(now)) {
            // Behind an overdue higher group, starting at `now` could put this group after a
            // blocked one that finishes later.
            let start = self
                .finish_above(group.into())
                .filter(|&above| now.is_after(above));
            let start = start.map_or(now, |at| {
                if recent && finish.is_after(at) {
                    finish
                } else {
                    at
                }
            });
            self.entries[id as usize].start = start;
        }
        self.insert(id);
    }

    /// Puts an entry at the back of the bucket for its start.
    #[inline(always)]
    pub fn insert(&mut self, id: u32) {
        let state = &mut self.entries[id as usize];
        state.next = NONE;
        state.held_by = state.group;
        let index = u32::from(state.group);
        let slot = Tag(state.start.0 >> index << index);
        let group = &mut self.groups[(index - self.lowest) as usize];

        // An entry that the ring cannot reach takes the nearest bucket. It keeps its exact
        // start, so only its turn is off, never its share.
        let moved = group.occupied == 0 || group.start.is_after(slot);
        let mut offset = 0;
        if group.occupied == 0 {
            group.start = slot;
        } else if moved {
            let back =
                (group.start.since(slot) >> index).min(group.occupied.leading_zeros().into());
            group.occupied <<= back;
            group.start = group.start.plus((back << index).wrapping_neg());
        } else {
            offset = (slot.since(group.start) >> index).min(BUCKETS as u64 - 1);
        }

        let start = group.start;
        let bucket = &mut group.buckets[ring_index(start.plus(offset << index), index)];
        if group.occupied & 1 << offset == 0 {
            group.occupied |= 1 << offset;
            bucket.first = id;
        } else {
            self.entries[bucket.last as usize].next = id;
        }
        bucket.last = id;
        if moved {
            self.classify(index, start);
        }
    }

    /// The entry to serve next, which stays in its bucket.
    #[inline(always)]
    pub fn front(&mut self) -> Option<u32> {
        if self.ready & self.eligible == 0 {
            self.find_work()?;
        }
        let index = (self.ready & self.eligible).trailing_zeros();
        let group = self.group(index);
        Some(group.buckets[ring_index(group.start, index)].first)
    }

    /// Makes some group eligible and ready, unless all are empty.
    fn find_work(&mut self) -> Option<()> {
        let busy = self.ready | self.blocked;
        if busy == 0 {
            return None;
        }
        if busy & self.eligible == 0 {
            let first = busy.trailing_zeros();
            let before = self.time.now();
            self.time.reach(self.group(first).start);
            self.start_groups(before);
            self.eligible |= 1 << first;
        }
        if self.ready & self.eligible == 0 {
            // Nothing is left that could block.
            self.ready |= std::mem::take(&mut self.blocked);
        }
        Some(())
    }

    /// Takes out `id`, which [`front`](Self::front) has just returned.
    #[inline(always)]
    pub fn pop(&mut self, id: u32) {
        let index = (self.ready & self.eligible).trailing_zeros();
        let group = &mut self.groups[(index - self.lowest) as usize];
        match self.entries[id as usize].next {
            NONE => self.advance(index),
            next => group.buckets[ring_index(group.start, index)].first = next,
        }
    }

    /// Moves a group on from its first bucket, which has emptied.
    fn advance(&mut self, index: u32) {
        let group = &mut self.groups[(index - self.lowest) as usize];
        let finish = group.start.plus(2 << index);
        group.occupied &= !1;
        if group.occupied == 0 {
            self.ready &= !(1 << index);
            self.blocked &= !(1 << index);
        } else {
            let gap = group.occupied.trailing_zeros();
            group.occupied >>= gap;
            group.start = group.start.plus(u64::from(gap) << index);
            let start = group.start;
            self.classify(index, start);
        }
        let below = self.blocked & ((1 << index) - 1);
        if below != 0
            && self
                .finish_above(index)
                .is_none_or(|above| above.is_after(finish))
        {
            self.blocked &= !below;
            self.ready |= below;
        }
    }
}

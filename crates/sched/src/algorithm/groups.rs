//! QFQ's groups and buckets (Checconi, Rizzo and Valente, 2013), which QFQ+ uses too.
//!
//! An entry whose largest packet lasts at most 2^i in virtual time belongs to group i, and waits
//! in the bucket of its start rounded down to that slot. A group starts with its first bucket
//! and finishes two slots later. Among groups that are eligible and ready, the order of indexes
//! is the order of finishes, so the next to serve is the lowest bit of one word.

use super::virtual_time::{Epoch, Tag, VirtualTime, byte_span};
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
    /// The group that it joins next.
    group: u32,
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
        state.byte = byte_span(weight);
        state.group = (state.byte * u64::from(largest))
            .next_power_of_two()
            .ilog2();
        if self.groups.is_empty() {
            self.lowest = state.group;
        }
        let missing = self.lowest.saturating_sub(state.group);
        self.groups
            .splice(..0, (0..missing).map(|_| Group::default()));
        self.lowest -= missing;
        entry(&mut self.groups, state.group - self.lowest);
    }

    /// Forgets the lead or lag of an entry that is in no bucket.
    pub fn restart(&mut self, id: u32) {
        self.entries[id as usize].start = self.time.now();
        self.rest(id);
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
    #[inline]
    pub fn serve(&mut self, bytes: u32) {
        let before = self.time.now();
        self.time.serve(bytes);
        if (self.ready | self.blocked) & !self.eligible != 0 {
            self.start_groups(before);
        }
    }

    /// Moves an entry's start on by `bytes`. Returns whether it is still in the same slot.
    #[inline]
    pub fn charge(&mut self, id: u32, bytes: u32) -> bool {
        let state = &mut self.entries[id as usize];
        let before = state.start;
        state.start = before.plus(u64::from(bytes) * state.byte);
        (before.0 ^ state.start.0) >> state.group == 0
    }

    /// Notes that an entry has nothing more to send.
    #[inline]
    pub fn rest(&mut self, id: u32) {
        self.entries[id as usize].epoch = self.time.epoch();
    }

    /// Inserts an entry that was idle.
    #[inline]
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
                .finish_above(group)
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
    #[inline]
    pub fn insert(&mut self, id: u32) {
        let state = &mut self.entries[id as usize];
        state.next = NONE;
        let index = state.group;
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
    #[inline]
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
    #[inline]
    pub fn pop(&mut self, id: u32) {
        let index = (self.ready & self.eligible).trailing_zeros();
        let group = &mut self.groups[(index - self.lowest) as usize];
        let next = self.entries[id as usize].next;
        if next != NONE {
            group.buckets[ring_index(group.start, index)].first = next;
            return;
        }

        let finish = group.start.plus(2 << index);
        group.occupied &= !1;
        if group.occupied == 0 {
            self.ready &= !(1 << index);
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

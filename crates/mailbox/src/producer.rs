//! The side that writes.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::LINE;
use crate::slots::Slots;

/// Slots written between two checkpoints.
const STRETCH: usize = 4 * LINE;
/// How far ahead of the tail free lines are fetched.
const FETCH_AHEAD: usize = 24 * LINE;

/// The mailbox has no free slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Full;

/// The writing end of a mailbox.
///
/// `tail <= checkpoint <= free` and `tail <= fetched`. `free` is at the start of a line.
pub struct Producer {
    slots: Slots,
    /// The next position to write.
    tail: usize,
    /// Where writing next stops to look ahead and prefetch.
    checkpoint: usize,
    /// Every slot from the tail to here is known to be empty.
    free: usize,
    /// Lines before this have been prefetched.
    fetched: usize,
}

impl Producer {
    pub(crate) fn new(slots: Slots) -> Self {
        Self {
            free: slots.capacity(),
            slots,
            tail: 0,
            checkpoint: 0,
            fetched: 0,
        }
    }

    /// The number of slots.
    pub fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// How many words have been appended. The count wraps.
    #[inline]
    pub fn position(&self) -> usize {
        self.tail
    }

    /// Appends a word, which the consumer can see at once.
    #[inline]
    pub fn push(&mut self, word: NonZeroU64) -> Result<(), Full> {
        if !self.has_room() {
            return Err(Full);
        }
        let tail = self.tail;
        self.slots.at(tail).store(word.get(), Release);
        self.tail = tail.wrapping_add(1);
        Ok(())
    }

    /// Appends words until they or the room run out, and returns how many. It takes no word from
    /// the iterator that it cannot append.
    #[inline]
    pub fn extend(&mut self, words: impl IntoIterator<Item = NonZeroU64>) -> usize {
        let mut words = words.into_iter();
        let start = self.tail;
        while self.has_room() {
            let stretch = self.checkpoint.wrapping_sub(self.tail);
            let slots = &self.slots.all()[self.slots.index(self.tail)..][..stretch];
            let mut written = 0;
            while let Some(slot) = slots.get(written)
                && let Some(word) = words.next()
            {
                slot.store(word.get(), Release);
                written += 1;
            }
            self.tail = self.tail.wrapping_add(written);
            if written < stretch {
                break;
            }
        }
        self.tail.wrapping_sub(start)
    }

    /// Appends as many of `words` as fit, and returns how many. It first asks for all their cache
    /// lines at once, so it waits for one trip between the cores at most.
    pub fn push_slice(&mut self, words: &[NonZeroU64]) -> usize {
        let count = self.room(words.len()).min(words.len());
        self.slots.prefetch_span(self.tail, count);
        let (wrapped, onward) = self.slots.all().split_at(self.slots.index(self.tail));
        let (first, rest) = words[..count].split_at(count.min(onward.len()));
        for (slots, words) in [(onward, first), (wrapped, rest)] {
            for (slot, word) in slots.iter().zip(words) {
                slot.store(word.get(), Release);
            }
        }
        self.tail = self.tail.wrapping_add(count);
        let next = count.min(self.known_room());
        self.slots.prefetch_span(self.tail, next);
        (self.checkpoint, self.fetched) = (self.tail, self.tail);
        count
    }

    /// Whether the next push will succeed. Room comes in whole cache lines.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        self.tail != self.checkpoint || self.pass_checkpoint()
    }

    /// How many pushes are sure to succeed. It looks no further once it has found `wanted`.
    #[inline]
    pub fn room(&mut self, wanted: usize) -> usize {
        if self.known_room() < wanted {
            self.look_ahead(wanted);
        }
        self.known_room()
    }

    #[inline]
    fn known_room(&self) -> usize {
        self.free.wrapping_sub(self.tail)
    }

    /// The consumer frees slots in order, so one empty slot vouches for all before it. A long step
    /// then pays one cache miss for many lines, and stays away from the line being read.
    fn look_ahead(&mut self, wanted: usize) {
        let mut step = self.capacity() / 4;
        while self.known_room() < wanted {
            let unknown = self.capacity() - self.known_room();
            step = step.max(LINE).min(unknown) / LINE * LINE;
            if step == 0 {
                return;
            }
            let end = self.free.wrapping_add(step);
            if self.slots.at(end.wrapping_sub(1)).load(Acquire) == 0 {
                self.free = end;
            } else if step == LINE {
                return;
            } else {
                step /= 4;
            }
        }
    }

    #[cold]
    fn pass_checkpoint(&mut self) -> bool {
        let ahead = FETCH_AHEAD.min(self.capacity() / 4).max(LINE);
        let room = self.room(ahead);
        while self.fetched.wrapping_sub(self.tail) < room.min(ahead) {
            self.slots.prefetch(self.fetched);
            self.fetched = self.fetched.wrapping_add(LINE);
        }
        let to_the_end = self.capacity() - self.slots.index(self.tail);
        let stretch = room.min(ahead).min(STRETCH).min(to_the_end);
        self.checkpoint = self.tail.wrapping_add(stretch);
        stretch > 0
    }
}

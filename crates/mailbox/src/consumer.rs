//! The side that reads.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::LINE;
use crate::slots::Slots;
use crate::sync::AtomicU64;

/// The most words in one run. The next run is fetched while the caller works on this one.
const RUN: usize = 16 * LINE;

/// The reading end of a mailbox.
pub struct Consumer {
    slots: Slots,
    /// The next position to read. Every line before the one that holds it has been freed.
    head: usize,
}

/// A run of words, read in place and each once. Only a producer that breaks the rules makes one zero.
pub struct Words<'a>(std::slice::Iter<'a, AtomicU64>);

impl Iterator for Words<'_> {
    type Item = u64;

    #[inline]
    fn next(&mut self) -> Option<u64> {
        self.0.next().map(|slot| slot.load(Relaxed))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Words<'_> {}

impl Consumer {
    pub(crate) fn new(slots: Slots) -> Self {
        Self { slots, head: 0 }
    }

    /// The number of slots.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    /// How many words have been taken. The count wraps.
    #[inline]
    pub fn position(&self) -> usize {
        self.head
    }

    /// Whether there is nothing to read.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.slots.at(self.head).load(Acquire) == 0
    }

    /// Takes the oldest word.
    #[inline]
    pub fn pop(&mut self) -> Option<NonZeroU64> {
        let position = self.head;
        let word = NonZeroU64::new(self.slots.at(position).load(Acquire))?;
        self.head = position.wrapping_add(1);
        if self.head.is_multiple_of(LINE) {
            self.free_line(position);
            self.slots.prefetch(position.wrapping_add(RUN));
        }
        Some(word)
    }

    /// Takes up to `max` words, oldest first, and returns how many. `read` gets them in runs, and
    /// a run counts as taken whether or not it is read to its end.
    #[inline]
    pub fn take(&mut self, max: usize, mut read: impl FnMut(Words<'_>)) -> usize {
        let mut taken = 0;
        while taken < max {
            let start = self.slots.index(self.head);
            let limit = (max - taken).min(RUN - start % LINE);
            let limit = (start + limit).min(self.capacity());
            let end = self.filled(start, limit);
            if end == start {
                break;
            }
            taken += end - start;
            if end - start > RUN - LINE {
                self.slots.prefetch_span(end, (max - taken).min(RUN));
            }
            read(Words(self.slots.all()[start..end].iter()));
            self.head = self.head.wrapping_add(end - start);
            for line in start / LINE..end / LINE {
                self.free_line(line * LINE);
            }
            if end < limit {
                break;
            }
        }
        taken
    }

    /// Starts to fetch the next `words` slots, so that a later read does not wait for them.
    #[inline]
    pub fn prefetch(&self, words: usize) {
        self.slots.prefetch_span(self.head, words.min(RUN));
    }

    /// The index of the first empty slot from `start`, or `limit`. The producer fills slots in
    /// order, so the last slot of a line vouches for the line.
    #[inline]
    fn filled(&self, start: usize, limit: usize) -> usize {
        let is_filled = |index: usize| index < limit && self.slots.at(index).load(Acquire) != 0;
        let mut end = start;
        while is_filled(end | (LINE - 1)) {
            end = (end | (LINE - 1)) + 1;
        }
        while is_filled(end) {
            end += 1;
        }
        end
    }

    #[inline]
    fn free_line(&self, position: usize) {
        let [others @ .., last] = self.slots.line(position);
        others.iter().for_each(|slot| slot.store(0, Relaxed));
        // The producer looks only at the last slot of a line.
        last.store(0, Release);
    }
}

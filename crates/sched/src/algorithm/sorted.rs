//! A priority queue of flows by timestamp.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use super::virtual_time::Tag;

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub tag: Tag,
    pub flow: u32,
}

/// Reversed, so that the heap's greatest entry is the earliest.
impl Ord for Entry {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.tag.since(self.tag).cast_signed().cmp(&0)
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.tag == other.tag
    }
}

impl Eq for Entry {}

/// Timestamps often come in order. Those join a run at O(1), and only the rest pay for the heap.
#[derive(Default)]
pub(super) struct Sorted {
    run: VecDeque<Entry>,
    heap: BinaryHeap<Entry>,
}

impl Sorted {
    #[inline]
    pub fn push(&mut self, entry: Entry) {
        match self.run.back() {
            Some(last) if last.tag.is_after(entry.tag) => self.heap.push(entry),
            _ => self.run.push_back(entry),
        }
    }

    /// Takes a flow out, in linear time. Returns whether it was here.
    pub fn remove(&mut self, flow: u32) -> bool {
        let found = self
            .run
            .iter()
            .chain(&self.heap)
            .any(|entry| entry.flow == flow);
        if found {
            let Self { run, heap } = std::mem::take(self);
            let rest = run
                .into_iter()
                .chain(heap)
                .filter(|entry| entry.flow != flow);
            rest.for_each(|entry| self.push(entry));
        }
        found
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.run.is_empty()
    }

    /// The run's last entry is later than any in the heap, so the run is the last to empty.
    #[inline]
    pub fn first(&self) -> Option<Entry> {
        let run = *self.run.front()?;
        Some(
            self.heap
                .peek()
                .copied()
                .filter(|heap| run.tag.is_after(heap.tag))
                .unwrap_or(run),
        )
    }

    #[inline]
    pub fn pop(&mut self) -> Option<Entry> {
        let run = self.run.front()?;
        match self.heap.peek() {
            Some(heap) if run.tag.is_after(heap.tag) => self.heap.pop(),
            _ => self.run.pop_front(),
        }
    }
}

//! What has become of each class's frames.

use std::ops::{AddAssign, SubAssign};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::zeroed_slice_box;
use fairwire_sched::{Cause, ClassId};
use prefetch_index::prefetch_index;

use super::delays::Histogram;

/// The names of the causes that drops are counted by.
pub const CAUSES: [&str; 4] = ["codel", "limit", "full", "stale"];

/// The fate of one class's frames so far. Lengths are as charged, with the link's overhead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Frames released to the link.
    pub packets: u64,
    /// Their length.
    pub bytes: u64,
    /// Frames dropped.
    pub drops: u64,
    /// How many of them for each of the [`CAUSES`].
    pub causes: [u64; CAUSES.len()],
    /// Their length.
    pub dropped_bytes: u64,
    /// Frames released with a new ECN mark.
    pub marks: u64,
}

impl Counters {
    fn words(self) -> [u64; 8] {
        let ([codel, limit, full, stale], dropped) = (self.causes, self.dropped_bytes);
        let (packets, bytes, marks) = (self.packets, self.bytes, self.marks);
        [packets, bytes, codel, limit, full, stale, dropped, marks]
    }

    fn from_words([packets, bytes, causes @ .., dropped_bytes, marks]: [u64; 8]) -> Self {
        Self {
            packets,
            bytes,
            drops: causes.into_iter().fold(0, u64::wrapping_add),
            causes,
            dropped_bytes,
            marks,
        }
    }

    fn combine(&mut self, other: Self, operation: fn(u64, u64) -> u64) {
        let (own, other) = (self.words(), other.words());
        *self = Self::from_words(std::array::from_fn(|at| operation(own[at], other[at])));
    }
}

/// Both wrap, as a parent's entry in a [`Ledger`] may be less than nothing.
impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.combine(other, u64::wrapping_add);
    }
}

impl SubAssign for Counters {
    fn sub_assign(&mut self, other: Self) {
        self.combine(other, u64::wrapping_sub);
    }
}

/// Every class's counters. Whoever holds the outlet writes them, and any thread may read.
///
/// A parent has counted its own entry and its children's. That entry is zero until a reload takes
/// children away or brings others. One more entry, after the last class, is likewise the link's.
pub struct Ledger {
    /// What each frame touches lies together, four classes to a cache line.
    sent: Box<[[AtomicU64; 2]]>,
    /// Zeroed memory costs nothing until a class drops or marks.
    rest: Box<[[AtomicU64; 6]]>,
    delays: Box<[Histogram]>,
}

const DROPPED_BYTES: usize = CAUSES.len();
const MARKS: usize = DROPPED_BYTES + 1;

impl Ledger {
    pub(super) fn new(classes: usize) -> Self {
        Self {
            sent: zeroed_slice_box(classes + 1),
            rest: zeroed_slice_box(classes + 1),
            delays: zeroed_slice_box(classes),
        }
    }

    /// Starts to fetch what [`sent`](Self::sent) will change.
    #[inline]
    pub(super) fn expect(&self, class: ClassId) {
        prefetch_index(&self.sent, class.index());
    }

    #[inline]
    pub(super) fn sent(&self, class: ClassId, len: u32) {
        let [frames, bytes] = &self.sent[class.index()];
        add(frames, 1);
        add(bytes, len.into());
    }

    #[inline]
    pub(super) fn dropped(&self, class: ClassId, len: u32, cause: Cause) {
        let cause = match cause {
            Cause::Codel => 0,
            Cause::Limit => 1,
            Cause::Full => 2,
            Cause::Invalid | Cause::Drained => 3,
        };
        let rest = &self.rest[class.index()];
        add(&rest[cause], 1);
        add(&rest[DROPPED_BYTES], len.into());
    }

    #[inline]
    pub(super) fn marked(&self, class: ClassId) {
        add(&self.rest[class.index()][MARKS], 1);
    }

    pub(super) fn credit(&self, class: ClassId, counters: Counters) {
        let words = self.words(class).zip(counters.words());
        (words.filter(|&(_, count)| count != 0)).for_each(|(word, count)| add(word, count));
    }

    fn words(&self, class: ClassId) -> impl Iterator<Item = &AtomicU64> {
        (self.sent[class.index()].iter()).chain(&self.rest[class.index()])
    }

    /// The number of the link's own entry.
    pub fn link(&self) -> ClassId {
        ClassId(self.delays.len() as u32)
    }

    /// A class's own entry.
    pub fn get(&self, class: ClassId) -> Counters {
        let mut words = [0; 8];
        for (word, counter) in words.iter_mut().zip(self.words(class)) {
            *word = counter.load(Relaxed);
        }
        Counters::from_words(words)
    }

    /// The bytes of that entry alone.
    pub fn bytes(&self, class: ClassId) -> u64 {
        self.sent[class.index()][1].load(Relaxed)
    }

    /// How long each leaf's recent frames waited.
    #[inline]
    pub fn delays(&self) -> &[Histogram] {
        &self.delays
    }

    /// All that the link has counted.
    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        (0..=self.link().0).for_each(|class| totals += self.get(ClassId(class)));
        totals
    }
}

/// There is one writer at a time, so the addition need not be atomic.
#[inline]
fn add(counter: &AtomicU64, count: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(count), Relaxed);
}

/// Every frame that has reached a lane's arbiter. The first is the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Account {
    /// Frames that came, where one that was cut counts once for each piece.
    pub entered: u64,
    /// Frames released to the link.
    pub sent: u64,
    /// Frames dropped.
    pub dropped: u64,
    /// Frames in the classes' queues.
    pub queued: u64,
}

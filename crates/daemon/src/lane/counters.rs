//! What has become of each class's frames.

use std::ops::AddAssign;

use fairwire_sched::ClassId;

/// The fate of one class's frames so far. Lengths are as charged, with the link's overhead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Frames released to the link.
    pub packets: u64,
    /// Their length.
    pub bytes: u64,
    /// Frames dropped.
    pub drops: u64,
    /// Their length.
    pub dropped_bytes: u64,
    /// Frames released with a new ECN mark.
    pub marks: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.packets += other.packets;
        self.bytes += other.bytes;
        self.drops += other.drops;
        self.dropped_bytes += other.dropped_bytes;
        self.marks += other.marks;
    }
}

/// Every class's counters. Those that each frame touches lie together, four classes to a cache line.
pub(super) struct Ledger {
    sent: Vec<[u64; 2]>,
    dropped: Vec<[u64; 2]>,
    marks: Vec<u64>,
}

impl Ledger {
    pub fn new(classes: usize) -> Self {
        Self {
            sent: vec![[0; 2]; classes],
            dropped: vec![[0; 2]; classes],
            marks: vec![0; classes],
        }
    }

    /// Starts to fetch what [`sent`](Self::sent) will change.
    #[inline]
    pub fn expect(&self, class: ClassId) {
        prefetch_index::prefetch_index(&self.sent, class.index());
    }

    #[inline]
    pub fn sent(&mut self, class: ClassId, len: u32) {
        count(&mut self.sent[class.0 as usize], len);
    }

    #[inline]
    pub fn dropped(&mut self, class: ClassId, len: u32) {
        count(&mut self.dropped[class.0 as usize], len);
    }

    #[inline]
    pub fn marked(&mut self, class: ClassId) {
        self.marks[class.0 as usize] += 1;
    }

    pub fn get(&self, class: ClassId) -> Counters {
        let index = class.0 as usize;
        let ([packets, bytes], [drops, dropped_bytes]) = (self.sent[index], self.dropped[index]);
        Counters {
            packets,
            bytes,
            drops,
            dropped_bytes,
            marks: self.marks[index],
        }
    }

    pub fn totals(&self) -> Counters {
        let mut totals = Counters::default();
        for class in 0..self.sent.len() as u32 {
            totals += self.get(ClassId(class));
        }
        totals
    }
}

#[inline]
fn count([frames, bytes]: &mut [u64; 2], len: u32) {
    *frames += 1;
    *bytes += u64::from(len);
}

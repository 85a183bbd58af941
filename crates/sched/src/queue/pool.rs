//! The bounded store of every queued packet.

use std::num::NonZeroU32;

use super::END;
use crate::{ClassId, Limits};

/// Packets above bytes in one word, so that one addition counts both.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Size(u64);

const PACKET: u64 = 1 << 39;
/// The bit above each count.
const OVERFLOW: u64 = 1 << 63 | PACKET >> 1;

impl Size {
    #[inline(always)]
    pub fn add(&mut self, len: u32) {
        self.0 += PACKET + u64::from(len);
    }

    #[inline(always)]
    pub fn remove(&mut self, len: u32) {
        self.0 -= PACKET + u64::from(len);
    }

    #[inline(always)]
    pub fn remove_all(&mut self, other: Self) {
        self.0 -= other.0;
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn packets(self) -> u32 {
        (self.0 / PACKET) as u32
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        self.0 % PACKET
    }
}

/// A bound on a [`Size`]: what, added to it, sets an overflow bit once either count is passed.
#[derive(Clone, Copy)]
pub(crate) struct Capacity(u64);

impl Capacity {
    pub fn new(packets: u32, bytes: u64) -> Self {
        Self(!OVERFLOW - u64::from(packets) * PACKET - bytes)
    }

    /// Whether it holds `size` and one more packet.
    #[inline(always)]
    pub fn holds(self, mut size: Size, len: u32) -> bool {
        size.add(len);
        size.0.wrapping_add(self.0) & OVERFLOW == 0
    }
}

/// How many packets a chunk holds. With handles of 4 bytes it is one cache line.
pub(super) const CHUNK: u32 = 7;

/// Consecutive packets of one queue. A queue is read as an array, not by a pointer a packet.
#[repr(C, align(64))]
pub(super) struct Chunk<T> {
    pub next: u32,
    pub class: ClassId,
    pub slots: [Option<(T, NonZeroU32)>; CHUNK as usize],
}

pub(crate) struct Pool<T> {
    pub(super) chunks: Vec<Chunk<T>>,
    /// A stack, so that a light load keeps reusing the few chunks that are in the cache.
    pub(super) free: Vec<u32>,
    /// What it holds, on top of `empty`, which is its capacity. That saves each packet an addition.
    pub(super) fill: Size,
    empty: Size,
    /// Half of the capacity, for `fill` as it stands.
    half: Capacity,
    pub(super) most_bytes: u64,
}

impl<T> Pool<T> {
    /// Reserves all the memory that it can need, and touches none of it.
    pub fn new(limits: Limits) -> Self {
        let most_bytes = limits.bytes.min(Limits::MAX_BYTES);
        let Capacity(whole) = Capacity::new(limits.packets, most_bytes);
        let Capacity(half) = Capacity::new(limits.packets / 2, most_bytes / 2);
        let chunks = limits.packets as usize;
        Self {
            chunks: Vec::with_capacity(chunks),
            free: Vec::with_capacity(chunks),
            fill: Size(whole),
            empty: Size(whole),
            half: Capacity(half - whole),
            most_bytes,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        Size(self.fill.0 - self.empty.0).packets() as usize
    }

    #[inline(always)]
    pub fn has_room(&self, len: u32) -> bool {
        Capacity(0).holds(self.fill, len)
    }

    /// Whether one more packet leaves it at least half empty.
    #[inline(always)]
    pub fn is_roomy(&self, len: u32) -> bool {
        self.half.holds(self.fill, len)
    }

    /// Counts a packet that is kept outside the pool against its limits.
    #[inline(always)]
    pub fn count_in(&mut self, len: u32) {
        self.fill.add(len);
    }

    #[inline(always)]
    pub fn count_out(&mut self, len: u32) {
        self.fill.remove(len);
    }

    #[inline(always)]
    pub(super) fn allocate(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| self.grow())
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.chunks.push(Chunk {
            next: END,
            class: ClassId(0),
            slots: [const { None }; _],
        });
        self.chunks.len() as u32 - 1
    }

    /// The class that last used the chunk at `fraction` / 2³² of the way through the pool.
    pub(super) fn owner(&self, fraction: u32) -> Option<ClassId> {
        let index = (u64::from(fraction) * self.chunks.len() as u64) >> 32;
        self.chunks.get(index as usize).map(|chunk| chunk.class)
    }

    /// Every packet, with its class and length.
    pub fn into_packets(self) -> impl Iterator<Item = (T, ClassId, u32)> {
        self.chunks
            .into_iter()
            .flat_map(|Chunk { class, slots, .. }| {
                slots
                    .into_iter()
                    .flatten()
                    .map(move |(item, len)| (item, class, len.get()))
            })
    }
}

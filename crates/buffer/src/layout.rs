//! How a capacity becomes shelves of equal buffers.

/// The longest frame, in bytes: the most that Linux merges into one.
pub const MAX_FRAME: usize = 512 << 10;

/// Every handle is below two to this power.
pub const HANDLE_BITS: u32 = 23;

const SMALLEST: usize = 128;

/// The size of a chunk: a buffer that a network card can reach.
pub const CHUNK: usize = 2048;

/// How many frames of a pool may have their bytes in a lender's memory.
pub const LOANS: u32 = 1 << 16;

/// The shelves of chunks and of loans follow one for each power of two from `SMALLEST` to
/// `MAX_FRAME`.
pub(crate) const CHUNKS: usize = (MAX_FRAME / SMALLEST).ilog2() as usize + 1;
pub(crate) const LOANED: usize = CHUNKS + 1;
pub(crate) const SHELVES: usize = LOANED + 1;

/// A multiple of every page size. The shelf of chunks starts and ends on one.
const PAGE: usize = 64 << 10;

/// How many caches may sit full of free buffers before the capacity suffers.
const CACHES: usize = 64;

/// What a pool can hold at once: any mix of frames that stays within both figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The number of frames.
    pub frames: u32,
    /// The sum of their lengths.
    pub bytes: u64,
}

/// Buffers of one size.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shelf {
    /// From one buffer to the next, in bytes.
    pub stride: usize,
    pub count: usize,
    /// The handle of the first buffer.
    pub first: usize,
    /// Where the first buffer starts in the pool's memory.
    pub offset: usize,
}

impl Shelf {
    pub fn end_handle(&self) -> usize {
        self.first + self.count
    }

    pub fn end_offset(&self) -> usize {
        self.offset + self.count * self.stride
    }
}

/// The shelf with the smallest buffers that hold `len` bytes, which is at most `MAX_FRAME`.
#[inline]
pub(crate) fn shelf_for(len: usize) -> usize {
    (usize::BITS - (len.saturating_sub(1) / SMALLEST).leading_zeros()) as usize
}

/// How many buffers move between a cache and the pool at a time.
#[inline]
pub(crate) fn batch(shelf: usize) -> usize {
    match shelf {
        CHUNKS | LOANED => 64,
        _ => ((MAX_FRAME / SMALLEST) >> shelf).clamp(1, 64),
    }
}

/// Sizes each shelf from `lowest` up as though all the traffic were of its shortest length.
pub(crate) fn shelves(capacity: Capacity, chunks: u32, lowest: usize) -> [Shelf; SHELVES] {
    let mut previous = Shelf::default();
    std::array::from_fn(|index| {
        if index == LOANED {
            return Shelf {
                stride: 0,
                count: LOANS as usize,
                first: previous.end_handle(),
                offset: previous.end_offset(),
            };
        }
        if index == CHUNKS {
            previous = Shelf {
                stride: CHUNK,
                count: (chunks as usize).next_multiple_of(PAGE / CHUNK),
                first: previous.end_handle(),
                offset: previous.end_offset().next_multiple_of(PAGE),
            };
            return previous;
        }
        if index < lowest {
            return Shelf::default();
        }
        let size = SMALLEST << index;
        let shortest = if index == lowest {
            1
        } else {
            size as u64 / 2 + 1
        };
        let needed = (capacity.bytes / shortest).min(capacity.frames.into()) as usize;
        previous = Shelf {
            // An odd number of cache lines keeps frames' headers out of each other's cache sets.
            stride: size + 64,
            count: needed + CACHES * 2 * batch(index),
            first: previous.end_handle(),
            offset: previous.end_offset(),
        };
        previous
    })
}

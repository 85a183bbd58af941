//! Cuts one block into mailboxes, words and buffers.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{SealFlags, fcntl_add_seals};

use crate::block::{Block, LINE, Line};
use crate::slots::Slots;
use crate::span::{Buffers, Span, Word};
use crate::{Consumer, Producer};

/// Zeroed memory, to be cut into parts that each start on a cache line and keep it all alive.
///
/// Two processes that share it ask for the same parts in the same order. Neither has to trust the
/// other: no content makes a part reach outside itself, or makes a call on it fail to return.
///
/// # Panics
/// Each method that cuts a part, if too little is left.
pub struct Memory {
    block: Arc<Block>,
    /// In lines.
    used: usize,
}

impl Memory {
    /// Memory for this process alone.
    pub fn private(bytes: usize) -> Self {
        Self::of(Block::private(lines(bytes)))
    }

    /// Memory to share, and the file to pass on, which is sealed against any change of size. Touch
    /// none of it until it is [`secure`](Self::secure).
    pub fn create(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let (block, file) = Block::create(bytes)?;
        Ok((Self::of(block), file))
    }

    /// Maps the memory that another process has [`create`](Self::create)d.
    pub fn open(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        Block::open(file, bytes).map(Self::of)
    }

    /// For the process that has [`open`](Self::open)ed the memory: gives up the means to take its
    /// pages away. From then on it can be written only through the mappings that it has already.
    pub fn seal(file: BorrowedFd<'_>) -> io::Result<()> {
        Ok(fcntl_add_seals(file, SealFlags::FUTURE_WRITE)?)
    }

    /// For the process that created the memory with `file`: makes sure that no access to it will
    /// wait for a page. It fails unless the other has opened and [`seal`](Self::seal)ed it.
    pub fn secure(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        self.block.secure(file)
    }

    fn of(block: Block) -> Self {
        Self {
            block: Arc::new(block),
            used: 0,
        }
    }

    /// The bytes that a part of `count` words takes.
    pub const fn for_words(count: usize) -> usize {
        count.div_ceil(LINE) * size_of::<Line>()
    }

    /// The bytes that [`buffers`](Self::buffers) takes.
    pub const fn for_buffers(count: usize, len: usize) -> usize {
        count * stride(len)
    }

    /// Words that lie together.
    pub fn words<const N: usize>(&mut self) -> [Word; N] {
        let span = self.cut(N.div_ceil(LINE));
        std::array::from_fn(|index| span.word(index))
    }

    /// The writing end of a mailbox, whose `capacity` is rounded as by [`mailbox`](crate::mailbox).
    pub fn producer(&mut self, capacity: usize) -> Producer {
        Producer::new(self.slots(capacity))
    }

    /// The reading end of a mailbox.
    pub fn consumer(&mut self, capacity: usize) -> Consumer {
        Consumer::new(self.slots(capacity))
    }

    /// `count` buffers of `len` bytes each.
    pub fn buffers(&mut self, count: usize, len: usize) -> Buffers {
        let span = self.cut(lines(Self::for_buffers(count, len)));
        Buffers::new(span, stride(len), len)
    }

    /// Whether any part has not been dropped yet.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.block) > 1
    }

    pub(crate) fn slots(&mut self, capacity: usize) -> Slots {
        Slots::new(self.cut(Slots::rounded(capacity) / LINE))
    }

    fn cut(&mut self, lines: usize) -> Span {
        let start = self.used;
        self.used += lines;
        Span::new(&self.block, start..self.used)
    }
}

const fn lines(bytes: usize) -> usize {
    bytes.div_ceil(size_of::<Line>())
}

/// An odd number of cache lines keeps the buffers' first bytes out of each other's cache sets.
const fn stride(len: usize) -> usize {
    (lines(len) | 1) * size_of::<Line>()
}

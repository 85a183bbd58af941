//! Parts of a block: a run of cache lines, one word, or buffers of bytes.
#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{Ordering::SeqCst, compiler_fence};
use std::{fmt, slice};

use crate::block::{Block, LINE, Line};
use crate::sync::AtomicU64;

/// Some lines of a block. [`Memory`](crate::Memory) gives each line to one span, and a span is
/// used either as words, which clones may share, or as the bytes of one [`Buffers`].
#[derive(Clone)]
pub(crate) struct Span {
    lines: NonNull<[Line]>,
    block: Arc<Block>,
}

// SAFETY: the block lives as long as the span, its words are atomic, and its bytes are written
// only through an exclusive borrow of their one `Buffers`.
unsafe impl Send for Span {}
// SAFETY: as above.
unsafe impl Sync for Span {}

impl Span {
    pub fn new(block: &Arc<Block>, range: Range<usize>) -> Self {
        let all = block.lines();
        assert!(
            range.start <= range.end && range.end <= all.len(),
            "the memory is too small for its parts"
        );
        // SAFETY: the range lies within the block.
        let start = unsafe { all.cast::<Line>().add(range.start) };
        Self {
            lines: NonNull::slice_from_raw_parts(start, range.len()),
            block: block.clone(),
        }
    }

    #[inline]
    pub fn lines(&self) -> &[Line] {
        // SAFETY: the block is alive, any content is a valid word, and words are atomic.
        unsafe { self.lines.as_ref() }
    }

    pub fn word(&self, index: usize) -> Word {
        Word {
            word: NonNull::from(&self.lines()[index / LINE].0[index % LINE]),
            _block: self.block.clone(),
        }
    }
}

/// One atomic word of a [`Memory`](crate::Memory). Clones share it.
#[derive(Clone)]
pub struct Word {
    word: NonNull<AtomicU64>,
    _block: Arc<Block>,
}

// SAFETY: it is a reference to an atomic, with what keeps that alive.
unsafe impl Send for Word {}
// SAFETY: as above.
unsafe impl Sync for Word {}

impl Deref for Word {
    type Target = AtomicU64;

    #[inline]
    fn deref(&self) -> &AtomicU64 {
        // SAFETY: the block is alive.
        unsafe { self.word.as_ref() }
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

/// Equal buffers that one process fills and another copies from.
pub struct Buffers {
    span: Span,
    stride: usize,
    count: usize,
    len: usize,
}

impl Buffers {
    pub(crate) fn new(span: Span, stride: usize, len: usize) -> Self {
        assert!(len <= stride);
        Self {
            count: span.lines.len() * size_of::<Line>() / stride,
            span,
            stride,
            len,
        }
    }

    #[inline]
    fn start(&self, index: usize) -> Option<NonNull<u8>> {
        // SAFETY: `count` strides fit the span.
        (index < self.count).then(|| unsafe { self.span.lines.cast().add(index * self.stride) })
    }

    /// For the writer, which trusts the reader only to read: a whole buffer, if there is one.
    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        let start = self.start(index)?;
        // SAFETY: the bytes are in the span, which nothing else in this process points into.
        Some(unsafe { slice::from_raw_parts_mut(start.as_ptr(), self.len) })
    }

    /// For the reader: the first `len` bytes of a buffer, if there are such.
    #[inline]
    pub fn parcel(&self, index: usize, len: usize) -> Option<Parcel<'_>> {
        let start = self.start(index).filter(|_| len <= self.len)?;
        Some(Parcel {
            start,
            len,
            _buffers: self,
        })
    }
}

/// Bytes that another process may change at any moment, and that can therefore only be copied.
pub struct Parcel<'a> {
    start: NonNull<u8>,
    len: usize,
    _buffers: &'a Buffers,
}

impl Parcel<'_> {
    /// How many bytes there are.
    #[inline]
    pub fn size(&self) -> usize {
        self.len
    }

    /// Copies the bytes.
    ///
    /// # Panics
    /// If `target` is of another size.
    #[inline]
    pub fn copy_to(self, target: &mut [u8]) {
        assert_eq!(target.len(), self.len);
        // SAFETY: both ranges are mapped, and `target` is borrowed exclusively. No thread of this
        // process writes the source meanwhile, and whatever another writes is a valid byte.
        unsafe { ptr::copy_nonoverlapping(self.start.as_ptr(), target.as_mut_ptr(), self.len) };
        // Later reads of the copy must not be turned into reads of the source.
        compiler_fence(SeqCst);
    }
}

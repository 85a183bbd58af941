//! One thread's stock of free buffers.

use crate::layout::{SHELVES, batch, shelf_for};
use crate::{Frame, MAX_FRAME, Pool};

/// Allocates and frees frames without a lock, but once a batch. Keep one for each thread.
pub struct Cache {
    pool: Pool,
    free: [Vec<Frame>; SHELVES],
}

impl Cache {
    pub(crate) fn new(pool: Pool) -> Self {
        let free = std::array::from_fn(|shelf| Vec::with_capacity(2 * batch(shelf)));
        Self { pool, free }
    }

    /// The pool behind this cache.
    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// A frame of `len` bytes, which hold whatever the buffer held last.
    ///
    /// `None` if `len` exceeds [`MAX_FRAME`], or the pool is past its capacity.
    #[inline]
    pub fn alloc(&mut self, len: usize) -> Option<Frame> {
        if len > MAX_FRAME {
            return None;
        }
        self.take(shelf_for(len).max(self.pool.lowest), len)
    }

    #[inline]
    pub(crate) fn take(&mut self, shelf: usize, len: usize) -> Option<Frame> {
        let free = &mut self.free[shelf];
        if free.is_empty() {
            self.pool.depot.take(shelf, free);
        }
        let mut frame = free.pop()?;
        frame.reset(len);
        Some(frame)
    }

    /// A frame that holds a copy of `bytes`. It fails as [`alloc`](Self::alloc) does.
    #[inline]
    pub fn copy(&mut self, bytes: &[u8]) -> Option<Frame> {
        let mut frame = self.alloc(bytes.len())?;
        frame.copy_from_slice(bytes);
        Some(frame)
    }

    /// Frees a frame, whichever thread or pool it came from.
    #[inline(always)]
    pub fn free(&mut self, frame: Frame) {
        if !self.pool.owns(&frame) {
            return drop(frame);
        }
        let shelf = usize::from(frame.descriptor().shelf);
        if self.free[shelf].len() == self.free[shelf].capacity() {
            self.give_back(shelf, batch(shelf));
        }
        self.free[shelf].push(frame);
    }

    /// Returns a shelf's `count` coldest buffers to the pool.
    #[inline(never)]
    fn give_back(&mut self, shelf: usize, count: usize) {
        let coldest = self.free[shelf].drain(..count);
        self.pool.depot.give(shelf, coldest);
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for shelf in 0..SHELVES {
            self.give_back(shelf, self.free[shelf].len());
        }
    }
}

//! Chunks: the buffers that a network card reads and writes in place, and knows by address.
//!
//! An address is an offset into [`Lease::memory`].

use std::ptr;

use crate::layout::{CHUNK, CHUNKS};
use crate::{Cache, Frame, Pool};

/// The chunks that one user of a pool has lent to the kernel.
///
/// Those still lent when it is dropped are never used again, since a driver may write to them for
/// some time after its socket has closed. They no longer keep the pool's memory mapped.
pub struct Lease {
    pool: Pool,
    keeper: u32,
}

impl Lease {
    /// The pool that the chunks are of.
    #[inline]
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// The memory of all the chunks, in whole pages. Only lent ones may be touched through it.
    pub fn memory(&self) -> *mut [u8] {
        let depot = &self.pool.depot;
        let shelf = &depot.shelves[CHUNKS];
        let start = depot.bytes.as_mut_ptr().wrapping_add(shelf.offset);
        ptr::slice_from_raw_parts_mut(start, shelf.count * CHUNK)
    }

    /// Gives up a frame, and returns the address of its first byte.
    ///
    /// # Panics
    /// If the frame is not in one of the pool's chunks.
    #[inline]
    pub fn lend(&self, frame: Frame) -> u64 {
        let address = self.pool.chunk_address(&frame);
        let address = address.expect("the frame is in one of the pool's chunks");
        frame.park(self.keeper);
        address
    }

    /// The chunk that holds `address`, as a frame of its whole length, if this has lent it.
    #[inline]
    pub fn reclaim(&self, address: u64) -> Option<Frame> {
        let depot = &self.pool.depot;
        let shelf = &depot.shelves[CHUNKS];
        let index = Some(address / CHUNK as u64).filter(|&index| index < shelf.count as u64)?;
        let mut chunk = depot.claim(shelf.first as u32 + index as u32, self.keeper)?;
        chunk.reset(CHUNK);
        Some(chunk)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let addresses = (0..self.memory().len() as u64).step_by(CHUNK);
        let lent = addresses.filter_map(|address| self.reclaim(address));
        lent.for_each(|chunk| self.pool.depot.write_off(chunk));
    }
}

impl Pool {
    /// A lease that has lent nothing yet.
    pub fn lease(&self) -> Lease {
        Lease {
            pool: self.clone(),
            keeper: self.depot.new_keeper(),
        }
    }

    /// The address of a frame's first byte, if the frame is in one of this pool's chunks.
    #[inline]
    pub fn chunk_address(&self, frame: &Frame) -> Option<u64> {
        let descriptor = frame.descriptor();
        (self.owns(frame) && usize::from(descriptor.shelf) == CHUNKS).then(|| {
            let chunk = descriptor.handle as usize - self.depot.shelves[CHUNKS].first;
            (chunk * CHUNK) as u64 + u64::from(descriptor.start)
        })
    }
}

impl Cache {
    /// A chunk, as a frame of its whole length; `None` if all are in use.
    #[inline]
    pub fn alloc_chunk(&mut self) -> Option<Frame> {
        self.take(CHUNKS, CHUNK)
    }
}

//! Chunks: the buffers that a network card reads and writes in place, and knows by address.
//!
//! An address is an offset into [`Pool::chunk_memory`]. A chunk is lent to the card by parking it.

use std::ptr;

use crate::layout::{CHUNK, CHUNKS};
use crate::{Cache, Frame, Pool};

impl Pool {
    /// The memory of all the chunks, in whole pages. Only parked chunks may be touched through it.
    pub fn chunk_memory(&self) -> *mut [u8] {
        let shelf = &self.depot.shelves[CHUNKS];
        let start = self.depot.bytes.as_mut_ptr().wrapping_add(shelf.offset);
        ptr::slice_from_raw_parts_mut(start, shelf.count * CHUNK)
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

    /// Claims the parked chunk that holds `address`, as a frame of its whole length.
    #[inline]
    pub fn claim_chunk(&self, address: u64) -> Option<Frame> {
        let shelf = &self.depot.shelves[CHUNKS];
        let index = Some(address / CHUNK as u64).filter(|&index| index < shelf.count as u64)?;
        let mut chunk = self.claim(shelf.first as u32 + index as u32)?;
        chunk.reset(CHUNK);
        Some(chunk)
    }
}

impl Cache {
    /// A chunk, as a frame of its whole length; `None` if all are in use.
    #[inline]
    pub fn alloc_chunk(&mut self) -> Option<Frame> {
        self.take(CHUNKS, CHUNK)
    }
}

//! The pool that threads share.

use std::io;
use std::sync::Arc;

use crate::depot::Depot;
use crate::frame::ANYBODY;
use crate::layout::{self, CHUNKS, SHELVES};
use crate::{Cache, Capacity, Frame, HANDLE_BITS};

/// Why a pool could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The capacity needs more buffers than there are handles.
    #[error(
        "room for {} frames and {} bytes needs more than {} buffers: lower either limit",
        .0.frames, .0.bytes, 1u32 << HANDLE_BITS
    )]
    TooLarge(Capacity),
    /// The system refused the address space.
    #[error("cannot reserve address space for packet buffers: {0}")]
    Reserve(#[from] io::Error),
}

/// Buffers for frames of every length. Clones share them.
///
/// The pool reserves address space for the worst mix of lengths, and the system backs a buffer
/// with memory only when it is first used.
#[derive(Clone)]
pub struct Pool {
    pub(crate) depot: Arc<Depot>,
    /// The first shelf that has buffers.
    pub(crate) lowest: usize,
}

impl Pool {
    /// A pool that does not run out within `capacity`, with up to 64 caches.
    pub fn new(capacity: Capacity) -> Result<Self, Error> {
        Self::with_chunks(capacity, 0)
    }

    /// The same, with at least `chunks` chunks besides.
    pub fn with_chunks(capacity: Capacity, chunks: u32) -> Result<Self, Error> {
        // Where handles are scarce, the shortest frames share the buffers of longer ones.
        let (lowest, shelves) = (0..CHUNKS)
            .map(|lowest| (lowest, layout::shelves(capacity, chunks, lowest)))
            .find(|(_, shelves)| shelves[SHELVES - 1].end_handle() < 1 << HANDLE_BITS)
            .ok_or(Error::TooLarge(capacity))?;
        let depot = Arc::new(Depot::new(shelves)?);
        Ok(Self { depot, lowest })
    }

    /// A new, empty cache.
    pub fn cache(&self) -> Cache {
        Cache::new(self.clone())
    }

    /// The frame that [`Frame::into_handle`] parked under `handle`; `None` if there is none.
    #[inline]
    pub fn claim(&self, handle: u32) -> Option<Frame> {
        self.depot.claim(handle, ANYBODY)
    }

    /// Like [`claim`](Self::claim), without the locked instruction that waits for every earlier
    /// access to memory.
    ///
    /// # Safety
    ///
    /// No other thread claims `handle` meanwhile.
    #[inline]
    #[allow(unsafe_code)]
    pub unsafe fn claim_alone(&self, handle: u32) -> Option<Frame> {
        // SAFETY: the caller's promise.
        unsafe { self.depot.claim_alone(handle) }
    }

    #[inline]
    pub(crate) fn owns(&self, frame: &Frame) -> bool {
        frame.descriptor().depot == Arc::as_ptr(&self.depot)
    }

    /// One more than the largest handle: the length of an array indexed by handle.
    pub fn handles(&self) -> usize {
        self.depot.handles()
    }

    /// How many buffers are in frames, parked or in caches.
    pub fn in_use(&self) -> usize {
        self.depot.out()
    }
}

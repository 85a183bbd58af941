//! The pool's memory, and the free buffers that no cache holds.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{io, mem};

use memmap2::{MmapOptions, MmapRaw};

use crate::Offload;
use crate::frame::{ANYBODY, Descriptor, Frame, NOBODY, Slot};
use crate::layout::{LOANED, SHELVES, Shelf, batch};

pub(crate) struct Depot {
    pub shelves: [Shelf; SHELVES],
    slots: MmapRaw,
    pub bytes: MmapRaw,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// Buffers that came back. The last is the warmest, and goes out first. They move as frames,
    /// so that a batch takes no look at their descriptors.
    free: [Vec<Frame>; SHELVES],
    /// How many of each shelf's buffers have ever gone out. The rest are untouched memory.
    used: [usize; SHELVES],
    out: usize,
    leases: u32,
    /// Frames point into the depot without counting, so it holds itself while any is out.
    keep_alive: Option<Arc<Depot>>,
}

impl Depot {
    pub fn new(shelves: [Shelf; SHELVES]) -> io::Result<Self> {
        let map = |len| MmapOptions::new().len(len).no_reserve_swap().map_anon();
        let last = shelves[SHELVES - 1];
        Ok(Self {
            shelves,
            slots: map(last.end_handle() * size_of::<Slot>())?.into(),
            bytes: map(last.end_offset())?.into(),
            stock: Mutex::default(),
        })
    }

    #[inline]
    pub fn handles(&self) -> usize {
        self.slots.len() / size_of::<Slot>()
    }

    pub fn out(&self) -> usize {
        self.stock().out
    }

    fn stock(&self) -> MutexGuard<'_, Stock> {
        self.stock.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    fn slot(&self, handle: usize) -> Option<NonNull<Slot>> {
        let slots = self.slots.as_mut_ptr().cast::<Slot>();
        NonNull::new(slots.wrapping_add(handle)).filter(|_| handle < self.handles())
    }

    /// A keeper that the pool has not had before.
    pub fn new_keeper(&self) -> u32 {
        let mut stock = self.stock();
        stock.leases += 1;
        ANYBODY + stock.leases
    }

    /// The frame that was parked under `handle` for `keeper`, which is not [`NOBODY`].
    #[inline]
    pub fn claim(&self, handle: u32, keeper: u32) -> Option<Frame> {
        let slot = self.slot(handle as usize)?;
        // SAFETY: the slot is inside the mapping, and one never used is zeros: a valid `NOBODY`.
        let word = unsafe { &(*slot.as_ptr()).keeper };
        let is_won = (word.compare_exchange(keeper, NOBODY, Acquire, Relaxed)).is_ok();
        // SAFETY: the frame's last owner gave it up by naming a keeper, and one exchange sees that.
        is_won.then(|| unsafe { Frame::own(slot) })
    }

    /// # Safety
    ///
    /// No other thread claims `handle` meanwhile.
    #[inline]
    pub unsafe fn claim_alone(&self, handle: u32) -> Option<Frame> {
        let slot = self.slot(handle as usize)?;
        // SAFETY: as in `claim`.
        let word = unsafe { &(*slot.as_ptr()).keeper };
        (word.load(Acquire) == ANYBODY).then(|| {
            word.store(NOBODY, Relaxed);
            // SAFETY: the frame's last owner gave it up, and nobody else has seen that.
            unsafe { Frame::own(slot) }
        })
    }

    /// Moves up to a batch of a shelf's buffers into `frames`.
    pub fn take(self: &Arc<Self>, shelf: usize, frames: &mut Vec<Frame>) {
        let mut stock = self.stock();
        let before = frames.len();
        let warmest = stock.free[shelf].len().saturating_sub(batch(shelf));
        frames.extend(stock.free[shelf].drain(warmest..));
        while frames.len() - before < batch(shelf)
            && let Some(slot) = self.first_use(shelf, &mut stock.used[shelf])
        {
            // SAFETY: the buffer is new, so it has no other owner.
            frames.push(unsafe { Frame::own(slot) });
        }
        stock.out += frames.len() - before;
        if stock.out > 0 {
            stock.keep_alive.get_or_insert_with(|| Arc::clone(self));
        }
    }

    fn first_use(self: &Arc<Self>, index: usize, used: &mut usize) -> Option<NonNull<Slot>> {
        let shelf = self.shelves[index];
        let handle = shelf.first + *used;
        let slot = self.slot(handle).filter(|_| *used < shelf.count)?;
        let offset = shelf.offset + *used * shelf.stride;
        *used += 1;
        let descriptor = Descriptor {
            depot: Arc::as_ptr(self),
            data: match index {
                LOANED => std::ptr::null_mut(),
                _ => self.bytes.as_mut_ptr().wrapping_add(offset),
            },
            start: 0,
            len: 0,
            handle: handle as u32,
            shelf: index as u8,
            offload: Offload::default(),
            stamp: 0,
            origin: Default::default(),
        };
        // SAFETY: the slot is inside the mapping and has no owner yet. A stray `claim` touches
        // only its keeper, which is left alone here.
        unsafe { UnsafeCell::raw_get(&raw const (*slot.as_ptr()).descriptor).write(descriptor) };
        Some(slot)
    }

    /// Takes back buffers of one of its shelves.
    pub fn give(self: &Arc<Self>, shelf: usize, frames: impl ExactSizeIterator<Item = Frame>) {
        let mut stock = self.stock();
        stock.out -= frames.len();
        stock.free[shelf].extend(frames);
        stock.let_go();
    }

    /// Stops counting a frame as out, and never hands out its buffer again.
    pub fn write_off(self: &Arc<Self>, frame: Frame) {
        mem::forget(frame);
        let mut stock = self.stock();
        stock.out -= 1;
        stock.let_go();
    }
}

impl Drop for Stock {
    fn drop(&mut self) {
        // A frame that is dropped would come back here.
        let free = self.free.iter_mut().flat_map(|shelf| shelf.drain(..));
        free.for_each(mem::forget);
    }
}

impl Stock {
    fn let_go(&mut self) {
        if self.out == 0 {
            self.keep_alive = None;
        }
    }
}

//! A frame: the one owner of a buffer.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, iter, mem, slice};

use crate::Offload;
use crate::depot::Depot;

/// The keeper of a buffer that is free, or that a frame owns.
pub(crate) const NOBODY: u32 = 0;
/// The keeper of a frame that travels as a handle. Higher numbers are leases.
pub(crate) const ANYBODY: u32 = 1;

/// What the pool keeps for each buffer, in a cache line of its own.
#[repr(align(64))]
pub(crate) struct Slot {
    /// Who may claim the frame, while it is parked and has no owner.
    pub keeper: AtomicU32,
    pub descriptor: UnsafeCell<Descriptor>,
}

pub(crate) struct Descriptor {
    pub depot: *const Depot,
    pub data: *mut u8,
    /// Where the frame starts in the buffer.
    pub start: u32,
    pub len: u32,
    pub handle: u32,
    pub shelf: u8,
    pub offload: Offload,
    pub stamp: u64,
    pub origin: Origin,
}

/// What the host knew of a frame that one of its own programs sent. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The mark from `SO_MARK` or the firewall.
    pub mark: u32,
    /// The receiving port's own note of who sent it.
    pub sender: u32,
}

const _: () = assert!(size_of::<Slot>() == 64);

/// A frame's bytes, in a buffer of the pool. It dereferences to them.
///
/// Dropping a frame frees it under the pool's lock; [`Cache::free`](crate::Cache::free) takes none.
pub struct Frame(NonNull<Slot>);

// SAFETY: a frame is the only way to its descriptor and bytes, like a `Box`.
unsafe impl Send for Frame {}
// SAFETY: a shared frame only reads.
unsafe impl Sync for Frame {}

impl Frame {
    /// # Safety
    ///
    /// The slot's descriptor is written, and nothing else owns it. Before the frame leaves the
    /// depot, that counts it as out.
    #[inline]
    pub(crate) unsafe fn own(slot: NonNull<Slot>) -> Self {
        Self(slot)
    }

    #[inline]
    pub(crate) fn slot(&self) -> *const Slot {
        self.0.as_ptr()
    }

    #[inline]
    pub(crate) fn descriptor(&self) -> &Descriptor {
        // SAFETY: this frame owns the slot, and the depot lives while any frame is out.
        unsafe { &*self.0.as_ref().descriptor.get() }
    }

    #[inline]
    pub(crate) fn descriptor_mut(&mut self) -> &mut Descriptor {
        // SAFETY: as in `descriptor`, and the frame is borrowed exclusively.
        unsafe { &mut *self.0.as_ref().descriptor.get() }
    }

    /// Starts a new life of `len` bytes, which the buffer must hold.
    #[inline]
    pub(crate) fn reset(&mut self, len: usize) {
        let descriptor = self.descriptor_mut();
        descriptor.start = 0;
        descriptor.len = len as u32;
        descriptor.offload = Offload::default();
        descriptor.stamp = 0;
        descriptor.origin = Origin::default();
    }

    /// Parks the frame until [`Pool::claim`](crate::Pool::claim) is called with the result.
    #[inline]
    #[must_use = "a frame that is never claimed is never freed"]
    pub fn into_handle(self) -> u32 {
        self.park(ANYBODY)
    }

    #[inline]
    pub(crate) fn park(self, keeper: u32) -> u32 {
        let (slot, handle) = (self.0, self.descriptor().handle);
        mem::forget(self);
        // SAFETY: the buffer still counts as out, so the depot lives.
        unsafe { slot.as_ref() }
            .keeper
            .store(keeper, Ordering::Release);
        handle
    }

    /// Shortens the frame to `len` bytes, if it is longer.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.descriptor_mut().len = self.len().min(len) as u32;
    }

    /// Removes the first `len` bytes, or all if there are fewer.
    #[inline]
    pub fn trim_front(&mut self, len: usize) {
        let len = self.len().min(len) as u32;
        let descriptor = self.descriptor_mut();
        descriptor.start += len;
        descriptor.len -= len;
    }

    /// The work still to be done on the frame.
    #[inline]
    pub fn offload(&self) -> Offload {
        self.descriptor().offload
    }

    /// Sets the work still to be done on the frame.
    #[inline]
    pub fn set_offload(&mut self, offload: Offload) {
        self.descriptor_mut().offload = offload;
    }

    /// What the sending host knew of the frame.
    #[inline]
    pub fn origin(&self) -> Origin {
        self.descriptor().origin
    }

    /// Sets what the sending host knew of the frame.
    #[inline]
    pub fn set_origin(&mut self, origin: Origin) {
        self.descriptor_mut().origin = origin;
    }

    /// A word that stays with the frame, such as its time of arrival. It starts as zero.
    #[inline]
    pub fn stamp(&self) -> u64 {
        self.descriptor().stamp
    }

    /// Sets the word that stays with the frame.
    #[inline]
    pub fn set_stamp(&mut self, stamp: u64) {
        self.descriptor_mut().stamp = stamp;
    }
}

impl Deref for Frame {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        let descriptor = self.descriptor();
        // SAFETY: the bytes lie within the buffer, which is mapped memory that this frame owns.
        unsafe {
            slice::from_raw_parts(
                descriptor.data.add(descriptor.start as usize),
                descriptor.len as usize,
            )
        }
    }
}

impl DerefMut for Frame {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        let descriptor = self.descriptor_mut();
        // SAFETY: as in `deref`, and the frame is borrowed exclusively.
        unsafe {
            slice::from_raw_parts_mut(
                descriptor.data.add(descriptor.start as usize),
                descriptor.len as usize,
            )
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        let &Descriptor { depot, shelf, .. } = self.descriptor();
        // SAFETY: the pointer came from an `Arc`, which holds itself while this frame is out.
        let depot = unsafe {
            Arc::increment_strong_count(depot);
            Arc::from_raw(depot)
        };
        // The buffer lives on in a frame that the depot keeps.
        depot.give(shelf.into(), iter::once(Self(self.0)));
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame")
            .field("len", &self.len())
            .field("offload", &self.offload())
            .finish()
    }
}

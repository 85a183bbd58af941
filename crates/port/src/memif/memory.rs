//! Memory that the peer may change at any moment.
//!
//! No reference to its plain bytes is ever made. Each word is read once, by an atomic load, and
//! checked; a frame is copied out before anything looks at it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU16, AtomicU32};

use fairwire_buffer::prefetch;
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, SealFlags};

use super::message::Place;

/// The most slots in a ring, as a power of two.
pub(super) const LOG2_SLOTS: u8 = 14;

const COOKIE: u32 = 0x03e3_1f20;
const NO_INTERRUPTS: u16 = 1;
const CHAINED: u16 = 1;

#[repr(C)]
struct Header {
    cookie: AtomicU32,
    flags: AtomicU16,
    /// The client's count of slots: filled, or offered empty.
    head: AtomicU16,
    _gap: [AtomicU32; 14],
    /// The server's count of slots that it has finished with.
    tail: AtomicU16,
    _rest: [AtomicU16; 31],
}

#[repr(C)]
struct Slot {
    flags: AtomicU16,
    region: AtomicU16,
    len: AtomicU32,
    offset: AtomicU32,
    _metadata: AtomicU32,
}

/// A private copy of a slot.
#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    /// The frame goes on in the next slot.
    pub is_chained: bool,
    pub region: u16,
    pub offset: u32,
    pub len: u32,
}

pub(super) struct Region(MmapRaw);

impl Region {
    /// Maps a file that cannot shrink or run out of huge pages, since either would end this process.
    pub fn map(file: &OwnedFd, size: u64) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file).is_ok_and(|it| it.contains(SealFlags::SHRINK));
        if !is_sealed || fs::fstatfs(file)?.f_type != libc::TMPFS_MAGIC as fs::FsWord {
            return Err(io::Error::other(
                "a region must be a memfd of ordinary pages, sealed against shrinking",
            ));
        }
        let len = (usize::try_from(size).ok())
            .filter(|_| fs::fstat(file).is_ok_and(|file| (1..=file.st_size as u64).contains(&size)))
            .ok_or_else(|| io::Error::other("a region is empty, or longer than its file"))?;
        Ok(Self(MmapOptions::new().len(len).map_raw(file)?))
    }

    #[inline]
    fn start_of(&self, offset: u32, len: usize) -> Option<*mut u8> {
        let fits = u64::from(offset) + len as u64 <= self.0.len() as u64;
        fits.then(|| self.0.as_mut_ptr().wrapping_add(offset as usize))
    }
}

/// One ring, and the regions that its buffers may be in.
pub(super) struct Ring {
    regions: Arc<[Region]>,
    header: NonNull<Header>,
    mask: u16,
    is_server: bool,
}

// SAFETY: the pointer is into `regions`, and leads only to atomics.
unsafe impl Send for Ring {}

impl Ring {
    /// The length of a ring, without its buffers.
    pub const fn bytes(log2_slots: u8) -> usize {
        size_of::<Header>() + (size_of::<Slot>() << log2_slots)
    }

    /// The ring at `place`. A client starts it, and a server checks that it was started.
    pub fn at(regions: &Arc<[Region]>, place: Place, is_server: bool) -> io::Result<Self> {
        let header = (regions.get(usize::from(place.region)))
            .filter(|_| place.log2_slots <= LOG2_SLOTS)
            .and_then(|region| region.start_of(place.offset, Self::bytes(place.log2_slots)))
            .and_then(|start| NonNull::new(start.cast::<Header>()))
            .filter(|header| header.is_aligned())
            .ok_or_else(|| io::Error::other("a ring is too long, misaligned or out of bounds"))?;
        let ring = Self {
            regions: Arc::clone(regions),
            header,
            mask: (1 << place.log2_slots) - 1,
            is_server,
        };
        if !is_server {
            ring.header().cookie.store(COOKIE, Relaxed);
        } else if ring.header().cookie.load(Relaxed) != COOKIE {
            return Err(io::Error::other("a ring lacks memif's cookie"));
        }
        Ok(ring)
    }

    #[inline]
    fn header(&self) -> &Header {
        // SAFETY: `at` checked its bounds and alignment, and any bytes are valid atomics.
        unsafe { self.header.as_ref() }
    }

    #[inline]
    fn slot(&self, count: u16) -> &Slot {
        let index = usize::from(count & self.mask);
        // SAFETY: as in `header`, which `mask + 1` slots follow.
        unsafe { self.header.add(1).cast::<Slot>().add(index).as_ref() }
    }

    #[inline]
    pub fn slots(&self) -> u16 {
        self.mask + 1
    }

    /// The peer's count of slots.
    #[inline]
    pub fn theirs(&self) -> u16 {
        let Header { head, tail, .. } = self.header();
        if self.is_server { head } else { tail }.load(Acquire)
    }

    /// Sets this side's count of slots.
    #[inline]
    pub fn publish(&self, count: u16) {
        let Header { head, tail, .. } = self.header();
        if self.is_server { tail } else { head }.store(count, Release);
    }

    #[inline]
    pub fn wants_waking(&self) -> bool {
        self.header().flags.load(Relaxed) & NO_INTERRUPTS == 0
    }

    pub fn ask_for_waking(&self, wanted: bool) {
        let flags = if wanted { 0 } else { NO_INTERRUPTS };
        self.header().flags.store(flags, Relaxed);
    }

    #[inline]
    pub fn descriptor(&self, count: u16) -> Descriptor {
        let slot = self.slot(count);
        Descriptor {
            is_chained: slot.flags.load(Relaxed) & CHAINED != 0,
            region: slot.region.load(Relaxed),
            offset: slot.offset.load(Relaxed),
            len: slot.len.load(Relaxed),
        }
    }

    #[inline]
    pub fn describe(&self, count: u16, descriptor: Descriptor) {
        let slot = self.slot(count);
        let flags = if descriptor.is_chained { CHAINED } else { 0 };
        slot.flags.store(flags, Relaxed);
        slot.len.store(descriptor.len, Relaxed);
        // Only a client chooses buffers.
        if !self.is_server {
            slot.region.store(descriptor.region, Relaxed);
            slot.offset.store(descriptor.offset, Relaxed);
        }
    }

    #[inline]
    fn buffer(&self, region: u16, offset: u32, len: usize) -> Option<*mut u8> {
        (self.regions.get(usize::from(region))?).start_of(offset, len)
    }

    /// Fills `bytes` from the start of a buffer; `None` if that is out of bounds.
    #[inline]
    pub fn read(&self, descriptor: Descriptor, bytes: &mut [u8]) -> Option<()> {
        let from = self.buffer(descriptor.region, descriptor.offset, bytes.len())?;
        // SAFETY: the source is mapped, and `bytes` is private. A race can only garble the copy.
        unsafe { copy(from, bytes.as_mut_ptr(), bytes.len()) };
        Some(())
    }

    /// Copies `bytes` to the start of a buffer; `None` if that is out of bounds.
    #[inline]
    pub fn write(&self, descriptor: Descriptor, bytes: &[u8]) -> Option<()> {
        let to = self.buffer(descriptor.region, descriptor.offset, bytes.len())?;
        // SAFETY: as in `read`.
        unsafe { copy(bytes.as_ptr(), to, bytes.len()) };
        Some(())
    }

    /// Starts fetching a slot from the peer's core.
    #[inline]
    pub fn fetch_slot(&self, count: u16, to_write: bool) {
        prefetch(self.slot(count), to_write);
    }

    /// Starts fetching the first bytes of a slot's buffer.
    #[inline]
    pub fn fetch_buffer(&self, count: u16, to_write: bool) {
        let Slot { region, offset, .. } = self.slot(count);
        if let Some(start) = self.buffer(region.load(Relaxed), offset.load(Relaxed), 0) {
            prefetch(start, to_write);
        }
    }
}

/// As [`ptr::copy_nonoverlapping`], but a short frame takes two moves and no call.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    const HALF: usize = 32;
    // SAFETY: each move is within the `len` bytes that the caller vouches for.
    unsafe {
        if (HALF..=2 * HALF).contains(&len) {
            ptr::copy_nonoverlapping(from, to, HALF);
            ptr::copy_nonoverlapping(from.add(len - HALF), to.add(len - HALF), HALF);
        } else {
            ptr::copy_nonoverlapping(from, to, len);
        }
    }
}

const _: () = assert!(size_of::<Header>() == 128 && size_of::<Slot>() == 16);

//! Zeroed cache lines of words: on the heap, or in a mapping that two processes share.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use crate::sync::AtomicU64;

/// The slots in a cache line. Under loom a line is shorter, to keep the models small.
pub const LINE: usize = if cfg!(loom) { 2 } else { 8 };

#[derive(Default)]
#[repr(C)]
#[cfg_attr(not(loom), repr(align(64)))]
pub(crate) struct Line(pub [AtomicU64; LINE]);

pub(crate) struct Block {
    lines: NonNull<[Line]>,
    is_shared: bool,
}

// SAFETY: a block only owns its lines, which any thread may free.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out nothing but their address.
unsafe impl Sync for Block {}

impl Block {
    pub fn private(lines: usize) -> Self {
        let lines: Box<[Line]> = (0..lines).map(|_| Line::default()).collect();
        Self {
            lines: Box::leak(lines).into(),
            is_shared: false,
        }
    }

    /// A block, and the file by which another process maps it. The seals keep that process from
    /// shrinking the file, which would end this one with `SIGBUS`.
    pub fn create(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = fs::memfd_create("fairwire-mailbox", flags)?;
        fs::ftruncate(&file, bytes as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
        let block = Self::map(file.as_fd(), bytes, MapFlags::empty())?;
        Ok((block, file))
    }

    /// The other end of [`create`](Self::create).
    pub fn open(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !is_sealed || (fs::fstat(file)?.st_size as u64) < bytes as u64 {
            let flaw = "the shared memory is too small, or may shrink";
            return Err(io::Error::new(io::ErrorKind::InvalidData, flaw));
        }
        // A page is charged to whoever touches it first, which should be the one who asked for it.
        Self::map(file, bytes, MapFlags::POPULATE)
    }

    fn map(file: BorrowedFd<'_>, bytes: usize, flags: MapFlags) -> io::Result<Self> {
        if cfg!(loom) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        let flags = flags | MapFlags::SHARED;
        let (access, count) = (
            ProtFlags::READ | ProtFlags::WRITE,
            bytes / size_of::<Line>(),
        );
        // SAFETY: the kernel chooses the address, so no other memory is replaced.
        let start = unsafe {
            mm::mmap(
                ptr::null_mut(),
                count * size_of::<Line>(),
                access,
                flags,
                file,
                0,
            )
        }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self {
            lines: NonNull::slice_from_raw_parts(start, count),
            is_shared: true,
        })
    }

    /// Keeps the pages of a block that was [`create`](Self::create)d with `file` in this process.
    pub fn secure(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        // The other process adds the seal, as it could make that call wait here for ever.
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::FUTURE_WRITE);
        let (start, bytes) = self.extent();
        if !is_sealed || (fs::fstat(file)?.st_blocks as u64) < bytes as u64 / 512 {
            let flaw = "it has holes, or is not sealed against them";
            return Err(io::Error::new(io::ErrorKind::InvalidData, flaw));
        }
        // SAFETY: the range is this block's mapping, and neither call changes what it holds.
        unsafe {
            // A process that may lock no more memory still works, but its pages can be swapped out.
            let _ = mm::mlock(start, bytes);
            Ok(mm::madvise(start, bytes, Advice::LinuxPopulateWrite)?)
        }
    }

    fn extent(&self) -> (*mut c_void, usize) {
        let bytes = self.lines.len() * size_of::<Line>();
        (self.lines.as_ptr().cast(), bytes)
    }

    pub fn lines(&self) -> NonNull<[Line]> {
        self.lines
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.is_shared {
            let (start, bytes) = self.extent();
            // SAFETY: it is the whole of a mapping that nothing here points into any more.
            let _ = unsafe { mm::munmap(start, bytes) };
        } else {
            // SAFETY: `private` leaked this box, and whatever points into a block keeps it alive.
            drop(unsafe { Box::from_raw(self.lines.as_ptr()) });
        }
    }
}

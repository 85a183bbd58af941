//! Zeroed cache lines of words: on the heap, or in a mapping that two processes share.
#![allow(unsafe_code)]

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

enum Origin {
    Heap,
    /// Shared, and made by this process.
    Made,
    /// Shared, and made by the other.
    Received,
}

pub(crate) struct Block {
    lines: NonNull<[Line]>,
    origin: Origin,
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
            origin: Origin::Heap,
        }
    }

    /// A block, and the file by which another process maps it. The seals keep that process from
    /// shrinking the file, which would end this one with `SIGBUS`.
    pub fn create(bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = fs::memfd_create("fairwire-mailbox", flags)?;
        fs::ftruncate(&file, bytes as u64)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let block = Self::map(file.as_fd(), bytes, Origin::Made)?;
        Ok((block, file))
    }

    /// The other end of [`create`](Self::create).
    pub fn open(file: BorrowedFd<'_>, bytes: usize) -> io::Result<Self> {
        let is_sealed = fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !is_sealed || (fs::fstat(file)?.st_size as u64) < bytes as u64 {
            let flaw = "the shared memory is too small, or may shrink";
            return Err(io::Error::new(io::ErrorKind::InvalidData, flaw));
        }
        Self::map(file, bytes, Origin::Received)
    }

    fn map(file: BorrowedFd<'_>, bytes: usize, origin: Origin) -> io::Result<Self> {
        if cfg!(loom) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        // A page is charged to whoever touches it first, which should be the one who asked for it.
        let flags = match origin {
            Origin::Received => MapFlags::SHARED | MapFlags::POPULATE,
            _ => MapFlags::SHARED,
        };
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
            origin,
        })
    }

    pub fn lines(&self) -> NonNull<[Line]> {
        self.lines
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let start = self.lines.as_ptr().cast();
        let bytes = self.lines.len() * size_of::<Line>();
        match self.origin {
            // SAFETY: `private` leaked this box, and whatever points into a block keeps it alive.
            Origin::Heap => drop(unsafe { Box::from_raw(self.lines.as_ptr()) }),
            // SAFETY: it is the whole of a mapping that nothing here points into any more.
            Origin::Made | Origin::Received => unsafe {
                if matches!(self.origin, Origin::Made) {
                    // The other process could otherwise keep the pages for as long as it liked.
                    let _ = mm::madvise(start, bytes, Advice::LinuxRemove);
                }
                let _ = mm::munmap(start, bytes);
            },
        }
    }
}

//! A BPF array in this process's memory, so that changing it takes no system call.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;
use std::{io, slice};

use aya::maps::MapData;
use memmap2::{MmapOptions, MmapRaw};

/// The array's entries, end to end, as words. They start as zero.
pub(crate) struct Shared {
    memory: MmapRaw,
    pub map: MapData,
}

impl Shared {
    pub(super) fn new(map: MapData, bytes: usize) -> io::Result<Self> {
        let memory = MmapOptions::new().len(bytes).map_raw(&map.fd().as_fd())?;
        Ok(Self { memory, map })
    }
}

impl Deref for Shared {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        let words = self.memory.len() / size_of::<AtomicU64>();
        // SAFETY: the mapping starts on a page and lives as long as `self`, and BPF programs write
        // it only in whole words.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), words) }
    }
}

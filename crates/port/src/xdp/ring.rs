//! The rings of an AF_XDP socket. Each has one producer and one consumer, of which the kernel is one.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use rustix::net::xdp::{XdpRingFlags, XdpRingOffset};

/// A ring of `T`: an address or a descriptor, for which any bytes are valid.
pub(super) struct Ring<T> {
    memory: MmapRaw,
    layout: XdpRingOffset,
    slots: u32,
    /// This side's index, which runs ahead of the one that the kernel sees.
    index: u32,
    entry: PhantomData<T>,
}

impl<T> Ring<T> {
    /// Maps the ring at `page` of a socket, which was given `slots`, a power of two.
    pub fn map(
        socket: &OwnedFd,
        page: u64,
        layout: XdpRingOffset,
        slots: usize,
    ) -> io::Result<Self> {
        let len = layout.desc as usize + slots * size_of::<T>();
        let memory = MmapOptions::new()
            .offset(page)
            .len(len)
            .populate()
            .map_raw(socket)?;
        Ok(Self {
            memory,
            layout,
            slots: slots as u32,
            index: 0,
            entry: PhantomData,
        })
    }

    fn word(&self, offset: u64) -> &AtomicU32 {
        // SAFETY: the kernel gave the offset, of an aligned word that both sides use atomically.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(offset as usize).cast()) }
    }

    /// The entry at this side's index, which then moves on.
    fn next_entry(&mut self) -> *mut T {
        let entries = self
            .memory
            .as_mut_ptr()
            .wrapping_add(self.layout.desc as usize)
            .cast::<T>();
        let slot = self.index & (self.slots - 1);
        self.index = self.index.wrapping_add(1);
        entries.wrapping_add(slot as usize)
    }
}

/// A ring that this process fills.
pub(super) struct Producer<T>(pub Ring<T>);

impl<T> Producer<T> {
    /// The entries that the kernel has yet to take.
    pub fn len(&self) -> usize {
        let consumer = self.0.word(self.0.layout.consumer).load(Ordering::Acquire);
        self.0.index.wrapping_sub(consumer) as usize
    }

    /// Adds an entry, which the kernel sees after `publish`. The caller's count of the chunks that
    /// it has lent must show that there is room.
    pub fn push(&mut self, entry: T) {
        // SAFETY: the entry is inside the mapping, and the kernel reads it only once published.
        unsafe { self.0.next_entry().write(entry) };
    }

    pub fn publish(&self) {
        self.0
            .word(self.0.layout.producer)
            .store(self.0.index, Ordering::Release);
    }

    /// Whether the kernel has stopped looking at the ring until the next system call.
    pub fn needs_wakeup(&self) -> bool {
        let flags = self
            .0
            .layout
            .flags
            .map(|at| self.0.word(at).load(Ordering::Relaxed));
        flags.is_none_or(|flags| flags & XdpRingFlags::XDP_RING_NEED_WAKEUP.bits() != 0)
    }
}

/// A ring that the kernel fills.
pub(super) struct Consumer<T>(pub Ring<T>);

impl<T> Consumer<T> {
    pub fn is_empty(&self) -> bool {
        self.0.word(self.0.layout.producer).load(Ordering::Acquire) == self.0.index
    }

    /// Takes an entry, whose slot the kernel gets back at `release`.
    pub fn pop(&mut self) -> Option<T> {
        // SAFETY: the entry is inside the mapping, and the kernel has published it.
        (!self.is_empty()).then(|| unsafe { self.0.next_entry().read() })
    }

    pub fn release(&self) {
        self.0
            .word(self.0.layout.consumer)
            .store(self.0.index, Ordering::Release);
    }
}

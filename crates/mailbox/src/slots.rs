//! The memory of a mailbox: an array of words, aligned to a cache line.
//!
//! It holds no pointer, position or header, all zeros is the empty mailbox, and no content can
//! make either side step outside it. So it is the same in a mapping that two processes share.
#![allow(unsafe_code)]

use crate::block::LINE;
use crate::span::Span;
use crate::sync::AtomicU64;

/// The most slots that a mailbox can have.
pub const MAX_CAPACITY: usize = 1 << 24;

/// The slots, addressed by positions that only grow, and wrap with `usize`.
#[derive(Clone)]
pub(crate) struct Slots(Span);

impl Slots {
    /// The capacity that a mailbox gets when it asks for this one.
    pub fn rounded(capacity: usize) -> usize {
        capacity.clamp(2 * LINE, MAX_CAPACITY).next_power_of_two()
    }

    pub fn new(span: Span) -> Self {
        assert!(span.lines().len().is_power_of_two());
        Self(span)
    }

    #[inline]
    pub fn all(&self) -> &[AtomicU64] {
        // SAFETY: a `Line` is exactly `LINE` words with no padding, so the lines are one array of
        // words, which lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.0.lines().as_ptr().cast(), self.capacity()) }
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.lines().len() * LINE
    }

    #[inline]
    pub fn index(&self, position: usize) -> usize {
        position & (self.capacity() - 1)
    }

    #[inline]
    pub fn at(&self, position: usize) -> &AtomicU64 {
        // SAFETY: the capacity is a power of two, so the masked index is below it.
        unsafe { self.all().get_unchecked(self.index(position)) }
    }

    /// The cache line that holds `position`.
    #[inline]
    pub fn line(&self, position: usize) -> &[AtomicU64; LINE] {
        // SAFETY: the index is below the capacity, which is `LINE` times the number of lines.
        unsafe { &self.0.lines().get_unchecked(self.index(position) / LINE).0 }
    }

    /// Starts to fetch the lines that hold `words` slots from `position` on.
    #[inline]
    pub fn prefetch_span(&self, position: usize, words: usize) {
        for line in 0..(position % LINE + words).div_ceil(LINE) {
            self.prefetch(position.wrapping_add(line * LINE));
        }
    }

    /// Starts to fetch the line of `position` for writing. Both sides write every line that they
    /// read, so asking for ownership at once saves a second trip between the cores.
    #[inline]
    pub fn prefetch(&self, position: usize) {
        let _address = std::ptr::from_ref(self.at(position));
        // SAFETY: a prefetch is only a hint: it changes no memory or register, and cannot fault.
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        }
        // SAFETY: as above.
        #[cfg(all(target_arch = "aarch64", not(miri)))]
        unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
        }
    }
}

//! Keeps glibc's allocator from holding on to the trees of past reloads.
//!
//! Once it has freed one large block it takes later ones from its heap, where they leave holes that
//! it never gives back: a daemon would settle at three times its size.
#![allow(unsafe_code)]

/// Has every large block mapped by itself, and unmapped when it is freed.
pub(super) fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets one of the allocator's thresholds, under the allocator's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
    }
}

/// Gives the system the free pages among the small blocks.
pub(super) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it touches only memory that is free, under the allocator's locks.
    unsafe {
        libc::malloc_trim(0);
    }
}

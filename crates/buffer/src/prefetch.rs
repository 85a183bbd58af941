//! Fetching a burst of frames that another core wrote.
#![allow(unsafe_code)]

use crate::Frame;

/// How many frames ahead to fetch. A processor drops prefetches once many more are under way.
const AHEAD: usize = 20;

/// Goes through `frames`, fetching the first bytes of later ones, to be written, as it goes.
///
/// Each is a cache miss if another core used the frame last. Fetched ahead, the misses overlap.
#[inline]
pub fn prefetched(frames: &mut [Frame]) -> impl Iterator<Item = &mut Frame> {
    // A descriptor says where the bytes are, so it is fetched earlier still.
    frames
        .iter()
        .take(2 * AHEAD)
        .for_each(|frame| prefetch(frame.slot(), false));
    frames
        .iter()
        .take(AHEAD)
        .for_each(|frame| prefetch(frame.as_ptr(), true));
    let mut rest = frames.iter_mut();
    std::iter::from_fn(move || {
        let later = rest.as_slice();
        later
            .get(2 * AHEAD)
            .inspect(|frame| prefetch(frame.slot(), false));
        later
            .get(AHEAD)
            .inspect(|frame| prefetch(frame.as_ptr(), true));
        rest.next()
    })
}

/// Starts fetching the cache line at any address.
#[inline(always)]
pub fn prefetch<T>(_address: *const T, _to_write: bool) {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    macro_rules! hint {
        ($instruction:literal) => {
            // SAFETY: a prefetch is a hint that changes no memory or register, and cannot fault.
            unsafe {
                std::arch::asm!($instruction, in(reg) _address, options(nostack, readonly, preserves_flags))
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    match _to_write {
        true => hint!("prefetchw [{}]"),
        false => hint!("prefetcht0 [{}]"),
    }
    #[cfg(target_arch = "aarch64")]
    match _to_write {
        true => hint!("prfm pstl1keep, [{}]"),
        false => hint!("prfm pldl1keep, [{}]"),
    }
}

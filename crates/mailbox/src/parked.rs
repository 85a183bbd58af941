//! The flag by which a consumer stops polling without missing a word.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use rustix::thread::{MembarrierCommand, membarrier};

use crate::sync::{AtomicBool, fence};

/// Whether the kernel will put a fence into this process's other threads on request.
static REMOTE_FENCES: LazyLock<bool> = LazyLock::new(|| {
    !cfg!(any(loom, miri)) && membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok()
});

/// Says that a consumer has stopped polling, so that its producer must call it.
///
/// | producer | consumer |
/// |---|---|
/// | writes | [`set`](Self::set)s any number of flags |
/// | if [`must_call`](Self::must_call), rings or wakes | calls [`settle`](Self::settle) once, then reads once more |
///
/// With a fence between the two steps on each side, the last read finds the write or the producer
/// finds the flag. Producers write often and consumers park rarely, so the consumer pays for both
/// fences, with `membarrier`. Where the system forbids that call, each side runs its own.
#[derive(Debug)]
pub struct Parked {
    flag: AtomicBool,
    remote_fences: bool,
}

impl Parked {
    /// A flag that starts as `parked`.
    pub fn new(parked: bool) -> Self {
        Self {
            flag: AtomicBool::new(parked),
            remote_fences: *REMOTE_FENCES,
        }
    }

    /// For the consumer: stops polling, or starts again.
    pub fn set(&self, parked: bool) {
        self.flag.store(parked, Relaxed);
    }

    /// For the consumer: after this, whatever it cannot yet read will come with a call.
    pub fn settle() {
        fence(SeqCst);
        if *REMOTE_FENCES {
            membarrier(MembarrierCommand::PrivateExpedited)
                .expect("membarrier is registered, so a system call filter must have changed");
        }
    }

    /// For the producer, after it has written: whether the consumer may miss that.
    #[inline]
    pub fn must_call(&self) -> bool {
        if self.remote_fences {
            compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
        self.flag.load(Relaxed)
    }
}

//! The flag by which a consumer stops polling without missing a word.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

use crate::sync::fence;
use crate::{Memory, Word};

/// Who runs the two fences that [`Parked`] needs.
///
/// Producers write often and consumers park rarely, so the consumer pays for both where it can,
/// with `membarrier`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Fences {
    /// Each side runs its own.
    Own,
    /// The consumer has the kernel put one into the other threads of its process.
    Threads,
    /// The consumer has the kernel put one into every process that has asked for that.
    Processes,
}

impl Fences {
    /// The cheapest that the system allows within this process.
    pub fn among_threads() -> Self {
        static BEST: LazyLock<Fences> = LazyLock::new(|| {
            Fences::Threads
                .if_ever(|| membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok())
        });
        *BEST
    }

    /// For a consumer: the cheapest that it can offer to producers in other processes.
    pub fn to_processes() -> Self {
        Self::Processes
            .if_ever(|| membarrier_query().contains_command(MembarrierCommand::GlobalExpedited))
    }

    /// For a producer: takes up the offer of [`Processes`](Self::Processes), if the system allows.
    pub fn from_process() -> Self {
        Self::Processes.if_ever(|| membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok())
    }

    fn if_ever(self, is_allowed: impl FnOnce() -> bool) -> Self {
        match !cfg!(any(loom, miri)) && is_allowed() {
            true => self,
            false => Self::Own,
        }
    }

    /// For the consumer: after this, whatever it cannot yet read will come with a call.
    pub fn settle(self) {
        fence(SeqCst);
        let command = match self {
            Self::Own => return,
            Self::Threads => MembarrierCommand::PrivateExpedited,
            Self::Processes => MembarrierCommand::GlobalExpedited,
        };
        // The kernel needs a little memory for the call, and is short of that only briefly.
        while let Err(error) = membarrier(command) {
            assert!(
                error == rustix::io::Errno::NOMEM,
                "membarrier was allowed, so a system call filter must have changed"
            );
        }
    }
}

/// Says that a consumer has stopped polling, so that its producer must call it.
///
/// | producer | consumer |
/// |---|---|
/// | writes | [`set`](Self::set)s any number of flags |
/// | if [`must_call`](Self::must_call), rings or wakes | [`settle`](Fences::settle)s once, then reads once more |
///
/// With a fence between the two steps on each side, the last read finds the write or the producer
/// finds the flag. Clones share the flag.
#[derive(Clone, Debug)]
pub struct Parked {
    flag: Word,
    fences: Fences,
}

impl Parked {
    /// A flag for two threads, which starts as `parked`.
    pub fn new(parked: bool) -> Self {
        let [flag] = Memory::private(Memory::for_words(1)).words();
        let flag = Self::at(flag, Fences::among_threads());
        flag.set(parked);
        flag
    }

    /// A flag in a word of the caller's, which is not zero while the consumer is parked.
    pub fn at(flag: Word, fences: Fences) -> Self {
        Self { flag, fences }
    }

    /// For the consumer: stops polling, or starts again.
    pub fn set(&self, parked: bool) {
        self.flag.store(parked.into(), Relaxed);
    }

    /// What the consumer must settle after it has set the flag.
    pub fn fences(&self) -> Fences {
        self.fences
    }

    /// For the producer, after it has written: whether the consumer may miss that.
    #[inline]
    pub fn must_call(&self) -> bool {
        if self.fences == Fences::Own {
            fence(SeqCst);
        } else {
            compiler_fence(SeqCst);
        }
        self.flag.load(Relaxed) != 0
    }
}

//! The word by which a BPF program knows that its frames will be forwarded.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use fairwire_metronome::clock;

use crate::bpf::{Object, Shared};
use crate::exclusive::Exclusive;

/// The words of `struct pulse` in `bpf/pulse.h`.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    AliveUntil,
    Tap,
    Source,
    Shortcut,
    Bridge,
}

/// Tells the kernel that a port's queues are being served.
///
/// A port that has one takes frames only while each of its queues has had a [`beat`](Self::beat)
/// within [`PATIENCE`](Self::PATIENCE). Otherwise the kernel sends them on as though the port did
/// not exist. Times are nanoseconds of the monotonic clock.
pub struct Heartbeat {
    pub(crate) words: Shared,
    /// Each queue's last beat. It is empty once retired.
    beats: Exclusive<Vec<u64>>,
}

impl Heartbeat {
    /// How long a beat lasts.
    pub const PATIENCE: u64 = 500_000_000;
    /// How often to beat.
    pub const INTERVAL: u64 = 100_000_000;

    /// Longer than a frame takes from the program's decision to the port's queue.
    pub(crate) const HANDOVER: u64 = 5_000_000;

    pub(crate) fn new(object: &mut Object, queues: usize) -> io::Result<Self> {
        Ok(Self {
            words: object.share("pulse")?,
            beats: Exclusive::new(vec![0; queues]),
        })
    }

    pub(crate) fn set(&self, word: Word, value: u64) {
        self.words[word as usize].store(value, Relaxed);
    }

    /// Says that `queues` were served at `now`. Call it from the thread that serves them, so that
    /// it stops when that does.
    pub fn beat(&self, queues: &[usize], now: u64) {
        let mut beats = self.beats.enter();
        if !beats.is_empty() {
            queues.iter().for_each(|&queue| beats[queue] = now);
        }
        if let Some(&oldest @ 1..) = beats.iter().min() {
            self.set(Word::AliveUntil, oldest + Self::PATIENCE);
        }
    }

    /// Whether the port takes frames at `now`.
    #[inline]
    pub fn is_alive(&self, now: u64) -> bool {
        now < self.words[Word::AliveUntil as usize].load(Relaxed)
    }

    /// Leaves all further frames to the kernel, and waits a moment for those on their way to the
    /// port. What it holds can still be received.
    pub fn retire(&self) {
        self.beats.enter().clear();
        self.set(Word::AliveUntil, 0);
        clock::sleep_until(clock::now() + Self::HANDOVER);
    }
}

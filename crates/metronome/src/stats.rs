//! Counters of one queue, which can be read without disturbing it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::control::{Controller, Turn};

/// What has happened at one queue since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stats {
    /// Packets that polls found.
    pub packets: u64,
    /// Try-locks that were won.
    pub turns: u64,
    /// Try-locks that were lost.
    pub failed_locks: u64,
    /// Turns that the queue's own wake-up began.
    pub wakeups: u64,
    /// Vacations that have ended.
    pub vacations: u64,
    /// Their total length.
    pub vacation: Duration,
    /// The total length of the turns.
    pub busy: Duration,
    /// The present estimate of the load, from 0 to 1.
    pub load: f64,
    /// The present short timeout.
    pub timeout: Duration,
}

impl Stats {
    /// The counts since `earlier`, with the present load and timeout.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            packets: self.packets - earlier.packets,
            turns: self.turns - earlier.turns,
            failed_locks: self.failed_locks - earlier.failed_locks,
            wakeups: self.wakeups - earlier.wakeups,
            vacations: self.vacations - earlier.vacations,
            vacation: self.vacation - earlier.vacation,
            busy: self.busy - earlier.busy,
            ..*self
        }
    }

    /// The mean vacation, if one has ended.
    pub fn mean_vacation(&self) -> Option<Duration> {
        (self.vacations > 0).then(|| self.vacation.div_f64(self.vacations as f64))
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    packets: AtomicU64,
    turns: AtomicU64,
    failed_locks: AtomicU64,
    wakeups: AtomicU64,
    vacations: AtomicU64,
    vacation: AtomicU64,
    busy: AtomicU64,
    load: AtomicU64,
    timeout: AtomicU64,
}

impl Counters {
    /// Only the holder of the queue's lock calls this, so no addition needs to be atomic.
    pub fn record(&self, turn: &Turn, vacation: Option<u64>, controller: &Controller) {
        let add = |counter: &AtomicU64, n: u64| counter.store(counter.load(Relaxed) + n, Relaxed);
        add(&self.packets, turn.polled.packets as u64);
        add(&self.turns, 1);
        add(&self.wakeups, turn.woken.into());
        add(&self.vacations, vacation.is_some().into());
        add(&self.vacation, vacation.unwrap_or(0));
        add(&self.busy, turn.end - turn.start);
        self.load.store(controller.load().to_bits(), Relaxed);
        self.timeout.store(controller.timeout(), Relaxed);
    }

    pub fn record_failed_lock(&self) {
        self.failed_locks.fetch_add(1, Relaxed);
    }

    pub fn read(&self) -> Stats {
        let duration = |counter: &AtomicU64| Duration::from_nanos(counter.load(Relaxed));
        Stats {
            packets: self.packets.load(Relaxed),
            turns: self.turns.load(Relaxed),
            failed_locks: self.failed_locks.load(Relaxed),
            wakeups: self.wakeups.load(Relaxed),
            vacations: self.vacations.load(Relaxed),
            vacation: duration(&self.vacation),
            busy: duration(&self.busy),
            load: f64::from_bits(self.load.load(Relaxed)),
            timeout: duration(&self.timeout),
        }
    }
}

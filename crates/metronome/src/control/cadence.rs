//! Foreseeing the end of the next sleep, so that its timer can be set before this one's has fired.
//!
//! The kernel programs the processor's timer whenever the earliest of its own changes: when a sleep
//! begins, and again when it ends. If the next is queued already, once does for both. In a virtual
//! machine, that is much of what a sleep costs.

/// The most that a timer set beforehand may lengthen a sleep by, in nanoseconds.
const LATEST: u64 = 10_000;
/// Each cycle moves the period by its error over this.
const SMOOTHING: u64 = 8;
/// Misses in a row after which no timer is set beforehand. One alone is usually a late wake-up.
const MISSES: u8 = 2;

/// The rhythm of one thread's sleeps.
#[derive(Clone, Debug, Default)]
pub struct Cadence {
    /// When the last sleep was to end, and how much later the next is expected to.
    last: u64,
    period: u64,
    /// How many more misses it takes to give up.
    trust: u8,
}

/// How to set the timers for one sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beat {
    /// When it ends.
    pub alarm: u64,
    /// That is the last beat's `next`, so its timer is running.
    pub is_set: bool,
    /// When the sleep after it will probably end.
    pub next: Option<u64>,
}

impl Cadence {
    /// Plans a sleep that should end at `wanted`. To keep the rhythm it may be half as long, or an
    /// eighth longer, but on average it is what was asked for.
    pub fn beat(&mut self, now: u64, wanted: u64) -> Beat {
        let (foreseen, rest) = (self.last + self.period, wanted.saturating_sub(now));
        let fits = (wanted - rest / 2..=wanted + LATEST.min(rest / 8)).contains(&foreseen);
        let (is_set, cycle) = (fits && self.trust > 0, wanted.saturating_sub(self.last));
        self.trust = if fits {
            MISSES
        } else {
            self.trust.saturating_sub(1)
        };
        if fits {
            self.period = (self.period * (SMOOTHING - 1) + cycle) / SMOOTHING;
        } else if self.trust == 0 {
            self.period = cycle;
        }
        self.last = if is_set { foreseen } else { wanted };
        Beat {
            alarm: self.last,
            is_set,
            next: (self.trust > 0).then_some(self.last + self.period),
        }
    }
}

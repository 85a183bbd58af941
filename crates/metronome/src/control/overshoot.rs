//! The correction of a timeout by the vacation that was measured.

/// What a sleep is taken to overshoot by until one has been measured.
const FIRST_GUESS: u64 = 5_000;
/// The most that one sleep counts for. Beyond it the thread was kept off its CPU, which an earlier
/// timeout would not have mended.
const LONGEST: u64 = 60_000;
/// A timer set closer than this fires before the thread has left its CPU.
const SHORTEST_SLEEP: u64 = 2_000;
/// Each sleep moves the estimate by its error over this.
const SMOOTHING: u64 = 16;
/// Each spin lowers the estimate by itself over this, so that a sleep is soon tried again.
const FORGETTING: u64 = 1024;

/// How much longer than its timeout one thread's vacation lasts.
///
/// That time goes on entering the kernel, the timer's interrupt and the switch back, so it is also
/// about what a sleep costs in CPU. A vacation no longer than it is better spun.
#[derive(Clone, Debug)]
pub struct Overshoot {
    mean: u64,
}

impl Default for Overshoot {
    fn default() -> Self {
        Self { mean: FIRST_GUESS }
    }
}

impl Overshoot {
    /// When to set the timer so as to be back at `due`, or `None` to spin until then.
    pub fn alarm(&mut self, now: u64, due: u64) -> Option<u64> {
        let alarm = due.saturating_sub(self.mean);
        if alarm >= now + SHORTEST_SLEEP {
            return Some(alarm);
        }
        self.mean -= self.mean / FORGETTING;
        None
    }

    /// Learns from a timer that was set for `alarm`, and a turn that began at `start`.
    pub fn record(&mut self, alarm: u64, start: u64) {
        let late = start.saturating_sub(alarm).min(LONGEST);
        self.mean = (self.mean * (SMOOTHING - 1) + late) / SMOOTHING;
    }
}

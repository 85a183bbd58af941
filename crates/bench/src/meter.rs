//! A rate over a fixed time that follows a warm-up.

use std::time::{Duration, Instant};

/// How long the work runs before it is counted.
pub const WARM_UP: Duration = Duration::from_millis(200);

const CALLS_PER_SAMPLE: u32 = 64;

/// Parses a `--seconds` argument: `#[arg(long, default_value = "1", value_parser = seconds)]`.
pub fn seconds(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(seconds) if (0.001..=3600.0).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("give a number of seconds from 0.001 to 3600".into()),
    }
}

/// A fixed amount of work in place of a fixed time.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Quota {
    /// Stop after this many packets, rounded up to some bursts, with no warm-up: for counting instructions
    #[arg(long, conflicts_with = "seconds")]
    pub packets: Option<u64>,
}

/// Times a loop: `while meter.running(total) { total += work() }`.
#[derive(Debug)]
pub struct Meter {
    duration: Duration,
    deadline: Instant,
    start: Option<(Instant, u64)>,
    last: Option<u64>,
    calls: u32,
    per_second: f64,
}

impl Meter {
    /// Starts the warm-up, which `duration` of measurement follows.
    pub fn start(duration: Duration) -> Self {
        Self {
            duration,
            deadline: Instant::now() + WARM_UP,
            start: None,
            last: None,
            calls: 0,
            per_second: 0.0,
        }
    }

    /// Like [`start`](Self::start), unless there is a quota. That counts on from `total`.
    pub fn start_or_count(duration: Duration, quota: Quota, total: u64) -> Self {
        Self {
            start: quota.packets.map(|_| (Instant::now(), total)),
            last: quota.packets.map(|packets| total.saturating_add(packets)),
            ..Self::start(duration)
        }
    }

    /// Whether to go on. Call it once a batch with the running total: it reads the clock only on
    /// every 64th call.
    #[inline]
    pub fn running(&mut self, total: u64) -> bool {
        self.calls = self.calls.wrapping_add(1);
        !self.calls.is_multiple_of(CALLS_PER_SAMPLE) || self.sample(total)
    }

    #[cold]
    fn sample(&mut self, total: u64) -> bool {
        let now = Instant::now();
        if self.last.map_or(now < self.deadline, |last| total < last) {
            return true;
        }
        if let Some((start, before)) = self.start {
            self.per_second = (total - before) as f64 / (now - start).as_secs_f64();
            return false;
        }
        self.start = Some((now, total));
        self.deadline = now + self.duration;
        true
    }

    /// Whether the warm-up is over.
    pub fn is_warm(&self) -> bool {
        self.start.is_some()
    }

    /// Millions of items a second, once [`running`](Self::running) has returned false.
    pub fn mpps(&self) -> f64 {
        self.per_second / 1e6
    }
}

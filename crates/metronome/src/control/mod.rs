//! The controller: from what a turn at a queue found, when to take the next.
//!
//! Nothing here reads a clock or makes a system call. Times are nanoseconds on the caller's clock.

mod cadence;
mod load;
mod moderator;
mod overshoot;
mod patience;

pub use cadence::{Beat, Cadence};
pub use load::short_timeout;
pub use overshoot::Overshoot;
pub use patience::Patience;

use crate::{Polled, Settings, Wait, clock::nanos};
use load::Load;
use moderator::Moderator;

/// The part of a ring that a vacation may fill. The rest is for a wake-up that comes late.
const RING_SHARE: f64 = 0.5;
/// How long the system may keep a thread off its CPU: a few time slices. A ring that lasts longer
/// needs no backup thread.
const STALL: f64 = 10e6;

/// What is known of a queue beforehand: see [`Queue`](crate::Queue).
#[derive(Clone, Copy, Debug, Default)]
pub struct Ring {
    /// Packets that can wait.
    pub capacity: Option<usize>,
    /// The most packets that can arrive in a second.
    pub peak_rate: Option<u64>,
    /// Whether a thread can block on it.
    pub wakes: bool,
}

/// One thread's time at a queue, from winning its lock to letting go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Turn {
    /// When the lock was won.
    pub start: u64,
    /// When the last poll ended.
    pub end: u64,
    /// All the packets of the turn, and whether the last poll left work behind.
    pub polled: Polled,
    /// The queue's own next deadline.
    pub deadline: Option<u64>,
    /// The thread came because the queue's wake-up fired.
    pub woken: bool,
}

/// When to come back to a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plan {
    /// At once.
    Poll,
    /// At this time.
    Sleep(u64),
    /// When its wake-up fires.
    Block {
        /// Or at this time, if that is sooner.
        until: Option<u64>,
        /// The time to come back for a thread that can't block, as it has other queues to poll.
        unblocked: u64,
    },
}

/// Plans the vacations of one queue.
#[derive(Clone, Debug)]
pub struct Controller {
    wait: Wait,
    target: u64,
    threads: usize,
    ring: Ring,
    load: Load,
    moderator: Moderator,
    /// The end of the last turn, and whether it drained the queue.
    left: Option<(u64, bool)>,
    timeout: u64,
}

impl Controller {
    /// A controller for a queue that `threads` threads race for.
    pub fn new(settings: &Settings, threads: usize, ring: Ring) -> Self {
        let target = nanos(settings.latency);
        Self {
            wait: settings.wait,
            target,
            threads,
            ring,
            load: Load::default(),
            moderator: Moderator::default(),
            left: None,
            timeout: target,
        }
    }

    /// The vacation that a turn at `start` ends. There is none if the last turn left work behind.
    pub fn vacation(&self, start: u64) -> Option<u64> {
        let (end, drained) = self.left?;
        drained.then(|| start.saturating_sub(end))
    }

    /// When the last turn ended.
    pub fn left(&self) -> u64 {
        self.left.map_or(0, |(end, _)| end)
    }

    /// Learns from a turn, and plans the next.
    pub fn plan(&mut self, turn: &Turn) -> Plan {
        let since = self.left.map_or(turn.start, |(end, _)| end).min(turn.start);
        if self.vacation(turn.start).is_some() {
            self.load.begin_cycle(turn.start - since);
            self.load
                .serve(turn.end.saturating_sub(turn.start), turn.polled.packets);
        } else {
            self.load
                .serve(turn.end.saturating_sub(since), turn.polled.packets);
        }
        self.left = Some((turn.end, !turn.polled.more));
        self.timeout = match self.wait {
            Wait::Metronome => short_timeout(self.target, self.threads, self.load()),
            Wait::Adaptive => self.target.min(self.safe_vacation()),
            Wait::Block => self.target,
            Wait::Busy => 0,
        };
        let rested = turn.end + self.timeout;
        let block = Plan::Block {
            until: turn.deadline,
            unblocked: rested,
        };
        let plan = match self.wait {
            Wait::Busy => Plan::Poll,
            Wait::Block if self.ring.wakes => block,
            // Departures closer together than a vacation leave in one batch. The thread is then back
            // within a vacation anyway, and a plain sleep costs less than a block.
            Wait::Adaptive
                if self.ring.wakes
                    && self.moderator.may_block(turn, self.timeout)
                    && turn.deadline.is_none_or(|deadline| deadline > rested) =>
            {
                block
            }
            _ => Plan::Sleep(rested),
        };
        if turn.polled.more { Plan::Poll } else { plan }
    }

    /// The estimate of the load, ρ, from 0 to 1: the paper's equation 10.
    pub fn load(&self) -> f64 {
        self.load.rho()
    }

    /// The short timeout, as last planned.
    pub fn timeout(&self) -> u64 {
        self.timeout
    }

    /// How long the ring lasts at the present rate, if a stalled thread could let it overflow.
    pub fn at_risk(&self) -> Option<u64> {
        let lasts = self.ring.capacity? as f64 / self.load.arrival_rate();
        (lasts < STALL).then_some(lasts as u64)
    }

    /// The longest vacation that the ring absorbs, should the fastest burst begin with it.
    fn safe_vacation(&self) -> u64 {
        let Some(capacity) = self.ring.capacity else {
            return u64::MAX;
        };
        let peak = match self.ring.peak_rate {
            Some(per_second) => per_second as f64 / 1e9,
            None => self.load.service_rate(),
        };
        // With no rate yet the quotient is infinite, and the cast saturates.
        (RING_SHARE * capacity as f64 / peak.max(self.load.arrival_rate())) as u64
    }
}

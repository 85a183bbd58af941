//! A class's minimum or maximum.

use super::timers::is_due;
use crate::Nanos;
use crate::pace::Pace;

#[derive(Clone, Copy)]
pub(super) struct Meter {
    pace: Pace,
    /// How far a backlogged class may fall behind its rate, waiting its turn, and still catch up.
    allowance: Micros,
    /// How far an idle one may.
    burst: Micros,
}

/// Up to 71 minutes, in half the space of [`Nanos`].
#[derive(Clone, Copy)]
struct Micros(u32);

impl Micros {
    fn new(time: Nanos) -> Self {
        Self((time.0 / 1000).try_into().unwrap_or(u32::MAX))
    }

    #[inline]
    fn get(self) -> Nanos {
        Nanos(u64::from(self.0) * 1000)
    }
}

impl Meter {
    /// A maximum that is never spent.
    pub const NONE: Self = Self {
        pace: Pace::UNLIMITED,
        allowance: Micros(0),
        burst: Micros(0),
    };

    pub fn new(bits_per_second: u64, allowance: Nanos, burst: Nanos) -> Self {
        Self {
            pace: Pace::new(bits_per_second),
            allowance: Micros::new(allowance),
            burst: Micros::new(burst),
        }
    }

    #[inline]
    pub fn is_none(&self) -> bool {
        self.pace.is_unlimited()
    }

    pub fn rewind(&mut self) {
        self.pace.rewind();
    }

    /// An idle class has saved up nothing but its burst.
    #[inline]
    pub fn wake(&mut self, now: Nanos) {
        self.pace.limit_lag(now, self.burst.get());
    }

    #[inline]
    pub fn charge(&mut self, now: Nanos, len: u32) {
        self.pace.limit_lag(now, self.allowance.get());
        self.pace.send(len);
    }

    /// Charges a packet of a class that is idle before it and after it.
    #[inline(always)]
    pub fn pass(&mut self, now: Nanos, len: u32) {
        if !self.is_none() {
            self.wake(now);
            self.pace.send(len);
        }
    }

    /// How many bytes the rate allows from `now` without a pause, up to `wanted`.
    #[inline]
    pub fn grants(mut self, now: Nanos, wanted: u32) -> u32 {
        if self.is_none() {
            return wanted;
        }
        self.charge(now, 0);
        self.pace.budget(now).unwrap_or(0).min(wanted.into()) as u32
    }

    #[inline]
    pub fn allows(&self, now: Nanos) -> bool {
        is_due(self.pace.free_at(), now)
    }

    /// When the rate next allows a packet, if that is after `now`.
    #[inline]
    pub fn spent_until(&self, now: Nanos) -> Option<Nanos> {
        (!self.allows(now)).then(|| self.pace.free_at())
    }
}

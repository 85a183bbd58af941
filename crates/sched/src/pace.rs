//! Clocks that advance by bytes sent: the link's, a class's and a policer's.

use crate::units::BYTE_NANOS;
use crate::{Nanos, Rate};

/// The time at which everything sent so far has left at a given rate.
#[derive(Clone, Copy, Debug)]
#[repr(C, packed(4))] // Without padding, a class fits a cache line.
pub(crate) struct Pace {
    nanos: u64,
    /// In 2⁻³² ns.
    fraction: u32,
    /// How long a byte lasts, in 2⁻³² ns. At 400 Gbit/s that is exact to one part in 10⁸.
    byte: u64,
}

impl Pace {
    /// The slowest pace whose byte time fits a word, in bits a second.
    pub const SLOWEST: u64 = 2;

    /// A pace at which bytes take no time.
    pub const UNLIMITED: Self = Self {
        nanos: 0,
        fraction: 0,
        byte: 0,
    };

    #[inline]
    pub fn is_unlimited(&self) -> bool {
        self.byte == 0
    }

    pub fn new(bits_per_second: u64) -> Self {
        // Rounded up, so that the rate is never exceeded.
        let byte =
            (u128::from(BYTE_NANOS) << 32).div_ceil(bits_per_second.max(Self::SLOWEST).into());
        Self {
            nanos: 0,
            fraction: 0,
            byte: byte as u64,
        }
    }

    #[inline]
    pub fn free_at(&self) -> Nanos {
        Nanos(self.nanos)
    }

    /// Whether the next packet may start by `now`.
    #[inline]
    pub fn is_free(&self, now: Nanos) -> bool {
        self.nanos <= now.0
    }

    /// The most bytes that may go ahead of a packet which starts by `now`, or `None` if none does.
    #[inline]
    pub fn budget(&self, now: Nanos) -> Option<u64> {
        let nanos = now.0.checked_sub(self.nanos)?.min(u32::MAX.into());
        Some(((nanos << 32 | u64::from(u32::MAX)) - u64::from(self.fraction)) / self.byte)
    }

    /// The same clock, `bytes` later.
    #[inline]
    pub fn after(mut self, bytes: u64) -> Self {
        let span = u128::from(bytes) * u128::from(self.byte) + u128::from(self.fraction);
        self.nanos = self.nanos.wrapping_add((span >> 32) as u64);
        self.fraction = span as u32;
        self
    }

    #[inline]
    pub fn send(&mut self, len: u32) {
        // The same as `after`, without its wide product.
        let part = |half: u64| u64::from(len) * u64::from(half as u32);
        let fraction = part(self.byte) + u64::from(self.fraction);
        self.nanos = self
            .nanos
            .wrapping_add(part(self.byte >> 32) + (fraction >> 32));
        self.fraction = fraction as u32;
    }

    /// Goes back to time zero.
    pub fn rewind(&mut self) {
        (self.nanos, self.fraction) = (0, 0);
    }

    /// Gives up whatever was not sent before `time`.
    #[inline]
    pub fn idle_until(&mut self, time: Nanos) {
        if self.nanos < time.0 {
            (self.nanos, self.fraction) = (time.0, 0);
        }
    }

    /// Gives up whatever is more than `allowance` overdue.
    #[inline]
    pub fn limit_lag(&mut self, now: Nanos, allowance: Nanos) {
        self.idle_until(Nanos(now.0.saturating_sub(allowance.0)));
    }
}

/// A token bucket, for traffic that is sorted by a rate and never delayed by it.
#[derive(Clone, Debug)]
pub struct Policer {
    pace: Pace,
    burst: Nanos,
}

impl Policer {
    /// A full bucket that refills at `rate`.
    pub fn new(rate: Rate, burst_bytes: u32) -> Self {
        let pace = Pace::new(rate.bits_per_second());
        Self {
            pace,
            burst: rate.time_for(burst_bytes.into()),
        }
    }

    /// Takes `len` bytes from the bucket if it holds them.
    pub fn admit(&mut self, now: Nanos, len: u32) -> bool {
        let mut pace = self.pace;
        pace.idle_until(now);
        pace.send(len);
        let fits = pace.is_free(Nanos(now.0.saturating_add(self.burst.0)));
        if fits {
            self.pace = pace;
        }
        fits
    }
}

//! Clocks that advance by bytes sent: the link's, a class's and a policer's.

use crate::units::BYTE_NANOS;
use crate::{Nanos, Rate};

/// A time in 2⁻³² ns. A byte at 400 Gbit/s is then exact to one part in 10⁸.
type Fine = u128;

#[inline]
fn fine(time: Nanos) -> Fine {
    Fine::from(time.0) << 32
}

/// The time at which everything sent so far has left at a given rate.
#[derive(Clone, Copy, Debug)]
#[repr(Rust, packed(8))] // The alignment of a `u128` would add 8 bytes to every class.
pub(crate) struct Pace {
    free_at: Fine,
    byte: u64,
}

impl Pace {
    /// The slowest pace whose byte time fits a word, in bits a second.
    pub const SLOWEST: u64 = 2;

    pub fn new(bits_per_second: u64) -> Self {
        // Rounded up, so that the rate is never exceeded.
        let byte = fine(Nanos(BYTE_NANOS)).div_ceil(bits_per_second.max(Self::SLOWEST).into());
        Self {
            free_at: 0,
            byte: byte as u64,
        }
    }

    #[inline]
    pub fn free_at(&self) -> Nanos {
        Nanos((self.free_at >> 32) as u64)
    }

    /// Whether the next packet may start by `now`.
    #[inline]
    pub fn is_free(&self, now: Nanos) -> bool {
        self.free_at <= fine(now) | Fine::from(u32::MAX)
    }

    /// The most bytes that may go ahead of a packet which starts by `now`, or `None` if none does.
    #[inline]
    pub fn budget(&self, now: Nanos) -> Option<u64> {
        let time = (fine(now) | Fine::from(u32::MAX)).checked_sub(self.free_at)?;
        Some(u64::try_from(time).unwrap_or(u64::MAX) / self.byte)
    }

    /// The same clock, `bytes` later.
    #[inline]
    pub fn after(mut self, bytes: u64) -> Self {
        self.free_at += Fine::from(bytes) * Fine::from(self.byte);
        self
    }

    #[inline]
    pub fn send(&mut self, len: u32) {
        *self = self.after(len.into());
    }

    /// Gives up whatever was not sent before `time`.
    #[inline]
    pub fn idle_until(&mut self, time: Nanos) {
        self.free_at = { self.free_at }.max(fine(time));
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

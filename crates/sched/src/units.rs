//! Times, rates, weights and class numbers.

use crate::Error;

/// A time on the caller's clock, or a duration, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Nanos(pub u64);

/// A class's index in [`Tree::classes`](crate::Tree::classes).
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ClassId(pub u32);

impl ClassId {
    /// The same number, to index a slice with.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A rate from 1 kbit/s to 100 Tbit/s.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Rate(u64);

/// How many nanoseconds a byte lasts at one bit a second.
pub(crate) const BYTE_NANOS: u64 = 8_000_000_000;

impl Rate {
    /// The slowest rate.
    pub const MIN: Self = Self(1_000);
    /// The fastest rate.
    pub const MAX: Self = Self(100_000_000_000_000);

    /// Refuses a rate outside [`MIN`](Self::MIN) and [`MAX`](Self::MAX).
    pub const fn from_bits_per_second(bits: u64) -> Result<Self, Error> {
        if bits < Self::MIN.0 || bits > Self::MAX.0 {
            return Err(Error::Rate(bits));
        }
        Ok(Self(bits))
    }

    /// The rate as a number.
    pub const fn bits_per_second(self) -> u64 {
        self.0
    }

    /// How long `bytes` last at this rate, rounded up.
    pub fn time_for(self, bytes: u64) -> Nanos {
        let nanos = (u128::from(bytes) * u128::from(BYTE_NANOS)).div_ceil(self.0.into());
        Nanos(nanos.try_into().unwrap_or(u64::MAX))
    }

    /// How many whole bytes fit in `time` at this rate.
    pub(crate) fn bytes_in(self, time: Nanos) -> u64 {
        (self.0 / 8).saturating_mul(time.0) / 1_000_000_000
    }
}

/// A class's claim beside its siblings', from 1 to 1,000,000.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Weight(u32);

impl Weight {
    /// The smallest weight, and the default.
    pub const ONE: Self = Self(1);
    /// The largest weight.
    pub const MAX: Self = Self(1_000_000);

    /// Refuses a weight outside [`ONE`](Self::ONE) and [`MAX`](Self::MAX).
    pub const fn new(weight: u32) -> Result<Self, Error> {
        if weight < Self::ONE.0 || weight > Self::MAX.0 {
            return Err(Error::Weight(weight));
        }
        Ok(Self(weight))
    }

    /// The weight that is to [`MAX`](Self::MAX) as `part` is to `whole`, rounded up.
    pub(crate) fn scaled(part: u64, whole: u64) -> Self {
        let weight = (u128::from(part) * u128::from(Self::MAX.0)).div_ceil(whole.into());
        Self(weight.clamp(1, Self::MAX.0.into()) as u32)
    }

    /// The weight as a number.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

impl Default for Weight {
    fn default() -> Self {
        Self::ONE
    }
}

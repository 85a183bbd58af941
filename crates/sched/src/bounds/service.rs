//! Service curves and arrival curves that are straight lines, in bytes and seconds.

use std::ops::Add;

use super::equations::{drr_bytes, qfq_bytes, qfq_plus_bytes, wf2q_plus_bytes};
use crate::Kind;
use crate::rivals::Rivals;

/// At least `rate` × t − `debt` bytes in any t seconds of backlog.
#[derive(Clone, Copy, Default)]
pub(super) struct Service {
    pub rate: f64,
    pub debt: f64,
}

/// At most `rate` × t + `burst` bytes in any t seconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub rate: f64,
    pub burst: f64,
}

impl Claim {
    pub fn add(&mut self, other: Self) {
        self.rate += other.rate;
        self.burst += other.burst;
    }
}

impl Add for Service {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rate: self.rate + other.rate,
            debt: self.debt + other.debt,
        }
    }
}

impl Service {
    /// What is left for those who go after `claim`.
    pub fn after(self, claim: Claim) -> Self {
        if self.rate <= claim.rate {
            return Self::default();
        }
        Self {
            rate: self.rate - claim.rate,
            debt: self.debt + claim.burst,
        }
    }

    /// What gets through both this and `other`.
    pub fn within(self, other: Self) -> Self {
        let rate = self.rate.min(other.rate);
        if rate == 0.0 {
            return Self::default();
        }
        Self {
            rate,
            debt: (self.debt / self.rate + other.debt / other.rate) * rate,
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self {
            rate: self.rate * factor,
            debt: self.debt * factor,
        }
    }

    /// The part of one of `rivals`, among which `kind` shares packets of up to `largest` bytes.
    pub fn share(self, weight: u64, rivals: Rivals, kind: Kind, largest: f64) -> Self {
        let [share, least] = [weight, rivals.smallest].map(|it| it as f64 / rivals.weights as f64);
        let lag = match kind {
            Kind::Qfq => qfq_bytes(share, largest, largest),
            Kind::QfqPlus => qfq_plus_bytes(share, rivals.count, largest),
            Kind::Drr => drr_bytes(share, least, rivals.count, largest),
            // The packet on the wire when this flow wakes, and a wrong guess at a length.
            Kind::Wf2qPlus => wf2q_plus_bytes(share, largest, largest) + 2.0 * largest,
            Kind::Fifo | Kind::Custom(_) if rivals.count == 1 => largest,
            Kind::Fifo | Kind::Custom(_) => return Self::default(),
        };
        let debt = self.debt + lag;
        Self { debt, ..self }.times(share)
    }
}

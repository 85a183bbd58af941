//! The paper's estimate of the load, and the short timeout that follows from it.

/// The weight of the newest cycle: α in equation 10.
const ALPHA: f64 = 0.25;
/// A busy period that never ends counts as a new cycle this often, so that the estimate reaches 1.
const LONGEST_BUSY: u64 = 1_000_000;

/// The short timeout that gives a mean vacation of `target` to `threads` threads at `load`.
///
/// This is equation 12, T<sub>S</sub> = V·M·(1 − ρ)/(1 − ρ<sup>M</sup>), with the fraction written as
/// 1/(1 + ρ + … + ρ<sup>M−1</sup>) so that it holds at ρ = 1 too.
pub fn short_timeout(target: u64, threads: usize, load: f64) -> u64 {
    let series = (1..threads).fold(1.0, |sum, _| 1.0 + load * sum);
    (target as f64 * threads as f64 / series).round() as u64
}

/// Moving averages over cycles, each a vacation and the busy period after it.
#[derive(Clone, Debug, Default)]
pub(super) struct Load {
    /// As they stood when this cycle began.
    before: Averages,
    /// With this cycle so far.
    current: Averages,
    vacation: u64,
    busy: u64,
    packets: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Averages {
    rho: f64,
    vacation: f64,
    busy: f64,
    packets: f64,
}

impl Load {
    pub fn begin_cycle(&mut self, vacation: u64) {
        self.before = self.current;
        (self.vacation, self.busy, self.packets) = (vacation, 0, 0);
    }

    pub fn serve(&mut self, busy: u64, packets: usize) {
        if self.busy >= LONGEST_BUSY {
            self.begin_cycle(0);
        }
        self.busy += busy;
        self.packets += packets;
        let rho = self.busy as f64 / (self.vacation + self.busy).max(1) as f64;
        self.current = Averages {
            rho: blend(self.before.rho, rho),
            vacation: blend(self.before.vacation, self.vacation as f64),
            busy: blend(self.before.busy, self.busy as f64),
            packets: blend(self.before.packets, self.packets as f64),
        };
    }

    pub fn rho(&self) -> f64 {
        self.current.rho
    }

    /// λ, in packets a nanosecond.
    pub fn arrival_rate(&self) -> f64 {
        self.current.packets / (self.current.vacation + self.current.busy).max(1.0)
    }

    /// μ, in packets a nanosecond.
    pub fn service_rate(&self) -> f64 {
        self.current.packets / self.current.busy.max(1.0)
    }
}

fn blend(old: f64, new: f64) -> f64 {
    let blended = (1.0 - ALPHA) * old + ALPHA * new;
    // Left to decay, an idle queue's averages would become subnormal, which is slow to compute with.
    if blended < 1e-9 { 0.0 } else { blended }
}

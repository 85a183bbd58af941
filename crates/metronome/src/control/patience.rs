//! How long a thread that waits for another spins before it sleeps.

/// The most spinning that packets can earn, in nanoseconds.
const MOST_EARNED: u64 = 200_000;

/// A spin that grows with the traffic. Under load a short wait is likely, and a sleep would leave
/// the other thread idle too. Times are in nanoseconds.
#[derive(Clone, Debug)]
pub struct Patience {
    least: u64,
    by_packet: u64,
    /// The count of packets at the last wait, and what is left of what they have earned.
    packets: usize,
    earned: u64,
}

impl Patience {
    /// Each wait may spin for `least`, and each packet earns `by_packet` more, up to 200 µs.
    pub fn new(least: u64, by_packet: u64) -> Self {
        Self {
            least,
            by_packet,
            packets: 0,
            earned: 0,
        }
    }

    /// How long a wait may spin. `packets` counts all so far, and may wrap.
    #[inline]
    pub fn begin(&mut self, packets: usize) -> u64 {
        let new = packets.wrapping_sub(std::mem::replace(&mut self.packets, packets));
        let earned = (new as u64).saturating_mul(self.by_packet);
        self.earned = self.earned.saturating_add(earned).min(MOST_EARNED);
        self.least + self.earned
    }

    /// Ends a wait that lasted so long.
    #[inline]
    pub fn end(&mut self, waited: u64) {
        self.earned = self.earned.saturating_sub(waited);
    }
}

//! From a capture's timestamps, which may go backwards, to virtual time, which may not.

/// A longer step back is a new start, as where captures were joined; a shorter one is reordering.
const RESTART_NS: u64 = 1_000_000_000;
/// After a new start, a longer gap is another one, so that the years between captures don't add up.
const LONGEST_GAP_NS: u64 = 3600 * RESTART_NS;

#[derive(Default)]
pub struct Clock {
    /// The first timestamp, which is virtual time zero.
    epoch: Option<u64>,
    latest: u64,
    /// What is added to timestamps since a new start, until they pass the old ones.
    shift: u64,
    /// How many frames have arrived later than their timestamps say.
    pub moved: u64,
}

impl Clock {
    pub fn epoch(&self) -> u64 {
        self.epoch.unwrap_or(0)
    }

    /// When the next frame arrives, in nanoseconds since the first: never before its timestamp.
    #[inline]
    pub fn arrival(&mut self, timestamp: u64) -> u64 {
        let epoch = *self.epoch.get_or_insert(timestamp);
        let shifted = timestamp + self.shift;
        if timestamp >= self.latest {
            self.shift = 0;
        } else if shifted + RESTART_NS < self.latest || shifted > self.latest + LONGEST_GAP_NS {
            self.shift = self.latest - timestamp;
        }
        // However many new starts there are, time stays far from overflow.
        self.latest = self.latest.max(timestamp + self.shift).min(u64::MAX / 2);
        self.moved += u64::from(self.latest != timestamp);
        self.latest - epoch
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn arrivals_ms(timestamps: &[u64]) -> (Vec<u64>, u64) {
        let mut clock = Clock::default();
        let arrival = |ms: &u64| clock.arrival(ms * 1_000_000) / 1_000_000;
        (timestamps.iter().map(arrival).collect(), clock.moved)
    }

    #[test]
    fn a_reordered_frame_arrives_with_the_one_before() {
        assert_eq!(arrivals_ms(&[50, 60, 55, 70]), (vec![0, 10, 10, 20], 1));
    }

    #[test]
    fn a_capture_that_starts_again_keeps_its_gaps() {
        let timestamps = [9000, 9010, 100, 105, 125, 9500];
        assert_eq!(arrivals_ms(&timestamps), (vec![0, 10, 10, 15, 35, 500], 3));
    }

    #[test]
    fn the_years_between_joined_captures_do_not_add_up() {
        const YEAR: u64 = 365 * 86_400_000;
        let timestamps = [9 * YEAR, YEAR, 8 * YEAR, 8 * YEAR + 5];
        assert_eq!(arrivals_ms(&timestamps), (vec![0, 0, 0, 5], 3));
    }
}

//! Rate-limited reads.

/// Spaces out a consumer's looks at a mailbox that it has emptied.
///
/// Each look takes away the cache line that the producer is filling, which stalls the producer for
/// a trip between the cores. One look in a microsecond keeps that to a small part of its time.
#[derive(Debug, Clone, Copy)]
pub struct ReadLimit {
    interval: u64,
    next: u64,
}

impl ReadLimit {
    /// Allows one look in every `interval` nanoseconds.
    pub const fn new(interval: u64) -> Self {
        Self { interval, next: 0 }
    }

    /// Spins until the next look is due by `clock`, and returns the time then.
    #[inline]
    pub fn wait(&mut self, mut clock: impl FnMut() -> u64) -> u64 {
        loop {
            let now = clock();
            if now >= self.next {
                self.next = now.saturating_add(self.interval);
                return now;
            }
            std::hint::spin_loop();
        }
    }
}

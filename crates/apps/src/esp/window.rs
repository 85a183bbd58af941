//! The window that refuses a replayed packet (RFC 4303, 3.4.3).

/// Which of the latest 128 sequence numbers have been seen.
#[derive(Default)]
pub(super) struct Window {
    highest: u32,
    /// Bit `n` stands for `highest - n`.
    seen: u128,
}

impl Window {
    pub fn is_fresh(&self, sequence: u32) -> bool {
        let unseen = |age| {
            1u128
                .checked_shl(age)
                .is_some_and(|bit| self.seen & bit == 0)
        };
        sequence != 0 && self.highest.checked_sub(sequence).is_none_or(unseen)
    }

    /// Notes a fresh number, once its packet has proved authentic.
    pub fn note(&mut self, sequence: u32) {
        self.seen = self
            .seen
            .unbounded_shl(sequence.saturating_sub(self.highest));
        self.highest = self.highest.max(sequence);
        self.seen |= 1 << (self.highest - sequence);
    }
}

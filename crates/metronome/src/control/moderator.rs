//! The choice between blocking and sleeping.

use super::Turn;

/// Blocking gives the lower delay, so it is kept until it takes this many wake-ups a vacation.
const WAKES_PER_VACATION: i64 = 2;
/// Wake-ups that may come in quick succession after a quiet time, as in a request and its reply.
const SAVED_WAKES: i64 = 8;
/// Wake-ups that may be owed. A small debt keeps a rate near the threshold from flapping.
const OWED_WAKES: i64 = 2;
/// How long a queue that was busy must be quiet before a thread blocks on it, in nanoseconds: a few
/// times what a wake-up takes. Only vacations shorter than this are affected.
const LULL: u64 = 50_000;

/// A token bucket of wake-ups: time spent waiting fills it, and each wake-up draws on it.
///
/// A thread blocks while the bucket is not in debt. While it sleeps instead, each packet is charged
/// as the wake-up that it might have been, so the debt clears once packets thin out.
#[derive(Clone, Debug, Default)]
pub(super) struct Moderator {
    /// In nanoseconds.
    credit: i64,
    /// When the last turn that found packets ended.
    served: u64,
}

impl Moderator {
    pub fn may_block(&mut self, turn: &Turn, vacation: u64) -> bool {
        if turn.polled.packets == 0 {
            let is_quiet = self.credit >= 0 || turn.end.saturating_sub(self.served) >= LULL;
            // A wake-up with nothing behind it may be stuck on, as a socket's is after an error.
            return is_quiet && !turn.woken;
        }
        let price = vacation as i64 / WAKES_PER_VACATION;
        let wakes = if turn.woken {
            1
        } else {
            turn.polled.packets as i64
        };
        let waited = turn.start.saturating_sub(self.served) as i64;
        self.served = turn.end;
        self.credit = (self.credit + waited - wakes.saturating_mul(price))
            .clamp(-OWED_WAKES * price, SAVED_WAKES * price);
        price > 0 && self.credit >= 0
    }
}

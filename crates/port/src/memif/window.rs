//! How far one side has come in a ring, and fetching what lies ahead of it from the peer's core.

use super::memory::Ring;

/// How many slots ahead to fetch, so that the misses overlap.
pub(super) const AHEAD: u16 = 32;

/// Counts of slots, which wrap. In order: `cursor`, `fetched`, `limit`.
///
/// A loop works on a copy, which stays in registers: each store that it saves is room for one more
/// that waits for the peer's core.
#[derive(Clone, Copy, Default)]
pub(super) struct Window {
    pub cursor: u16,
    fetched: u16,
    /// Where this side's slots ended when the peer's count was last read, which is a miss too.
    pub limit: u16,
}

impl Window {
    #[inline]
    pub fn len(self) -> u16 {
        self.limit.wrapping_sub(self.cursor)
    }

    /// Fetches all that [`step`](Self::step) expects to be on its way.
    #[inline(always)]
    pub fn prime(&mut self, ring: &Ring, to_write: bool) {
        while self.fetched != self.limit && self.fetched.wrapping_sub(self.cursor) < AHEAD {
            self.fetch(ring, to_write);
        }
    }

    /// Passes the slot at the cursor, which is before the limit.
    #[inline(always)]
    pub fn step(&mut self, ring: &Ring, to_write: bool) {
        if self.fetched != self.limit {
            self.fetch(ring, to_write);
        }
        self.cursor = self.cursor.wrapping_add(1);
    }

    #[inline(always)]
    fn fetch(&mut self, ring: &Ring, to_write: bool) {
        if self.limit.wrapping_sub(self.fetched) > AHEAD {
            ring.fetch_slot(self.fetched.wrapping_add(AHEAD), to_write);
        }
        ring.fetch_buffer(self.fetched, to_write);
        self.fetched = self.fetched.wrapping_add(1);
    }
}

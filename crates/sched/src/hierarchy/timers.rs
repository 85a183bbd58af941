//! A hierarchical timing wheel, where classes wait for their rate at no cost to the others.

use crate::Nanos;

/// A tick is 256 ns. A timer fires at the start of its tick: early, but never late.
const TICK: u32 = 8;
const DIGIT: u32 = 6;
const SLOTS: usize = 1 << DIGIT;
const LEVELS: usize = (u64::BITS - TICK).div_ceil(DIGIT) as usize;
const END: u32 = u32::MAX;

/// Whether a timer for `due` would have fired by `now`.
#[inline]
pub(super) fn is_due(due: Nanos, now: Nanos) -> bool {
    due.0 >> TICK <= now.0 >> TICK
}

/// How early a timer may fire.
pub(crate) const EARLY: Nanos = Nanos(1 << TICK);

#[derive(Clone, Copy)]
struct Timer<T> {
    due: u64,
    event: T,
    next: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    first: u32,
    earliest: u64,
}

const EMPTY: Slot = Slot {
    first: END,
    earliest: u64::MAX,
};

/// A timer sits at the level of the highest digit in which its tick differs from `base`, so the
/// first slot in use, on the lowest level in use, holds the earliest.
pub(super) struct Timers<T> {
    earliest: u64,
    base: u64,
    occupied: [u64; LEVELS],
    slots: Box<[[Slot; SLOTS]; LEVELS]>,
    timers: Vec<Timer<T>>,
    free: u32,
}

impl<T: Copy> Timers<T> {
    pub fn with_capacity(timers: usize) -> Self {
        Self {
            earliest: u64::MAX,
            base: 0,
            occupied: [0; LEVELS],
            slots: Box::new([[EMPTY; SLOTS]; LEVELS]),
            timers: Vec::with_capacity(timers),
            free: END,
        }
    }

    pub fn clear(&mut self) {
        *self = Self::with_capacity(self.timers.capacity());
    }

    #[inline]
    pub fn earliest(&self) -> Option<Nanos> {
        (self.earliest != u64::MAX).then_some(Nanos(self.earliest << TICK))
    }

    #[inline]
    pub fn any_due(&self, now: Nanos) -> bool {
        self.earliest <= now.0 >> TICK
    }

    /// The last time at which none is due.
    #[inline]
    pub fn quiet_until(&self) -> Nanos {
        Nanos(self.earliest.saturating_mul(1 << TICK).saturating_sub(1))
    }

    /// `due` must not be before a time passed to [`expire`](Self::expire).
    pub fn set(&mut self, due: Nanos, event: T) {
        let timer = Timer {
            due: due.0 >> TICK,
            event,
            next: END,
        };
        let mut index = self.free;
        if let Some(unused) = self.timers.get_mut(index as usize) {
            self.free = std::mem::replace(unused, timer).next;
        } else {
            index = self.timers.len() as u32;
            self.timers.push(timer);
        }
        self.file(index);
        self.earliest = self.earliest.min(timer.due);
    }

    #[inline]
    fn file(&mut self, index: u32) {
        let timer = &mut self.timers[index as usize];
        let level = ((timer.due ^ self.base) | 1).ilog2() / DIGIT;
        let digit = (timer.due >> (level * DIGIT)) as usize % SLOTS;
        let slot = &mut self.slots[level as usize][digit];
        timer.next = std::mem::replace(&mut slot.first, index);
        slot.earliest = slot.earliest.min(timer.due);
        self.occupied[level as usize] |= 1 << digit;
    }

    fn first_slot(&self) -> Option<(usize, usize)> {
        let level = self.occupied.iter().position(|&slots| slots != 0)?;
        Some((level, self.occupied[level].trailing_zeros() as usize))
    }

    /// Appends to `fired` the events that are due by `now`.
    pub fn expire(&mut self, now: Nanos, fired: &mut Vec<T>) {
        self.earliest = u64::MAX;
        while let Some((level, digit)) = self.first_slot() {
            let Slot {
                first: mut index,
                earliest,
            } = self.slots[level][digit];
            if earliest > now.0 >> TICK {
                self.earliest = earliest;
                break;
            }
            self.base = earliest;
            self.slots[level][digit] = EMPTY;
            self.occupied[level] &= !(1 << digit);
            while let Some(&Timer { due, event, next }) = self.timers.get(index as usize) {
                if due <= now.0 >> TICK {
                    fired.push(event);
                    self.timers[index as usize].next = std::mem::replace(&mut self.free, index);
                } else {
                    self.file(index);
                }
                index = next;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fires_what_a_plain_list_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut wheel, mut list) = (Timers::with_capacity(0), Vec::new());
        let mut now = Nanos(1 << 60);
        for event in 0..20_000 {
            let scale = rng.u32(0..36);
            let due = Nanos(now.0 + rng.u64(0..=1 << scale));
            wheel.set(due, event);
            list.push((due, event));
            let earliest = list
                .iter()
                .map(|(due, _)| Nanos(due.0 >> TICK << TICK))
                .min();
            assert_eq!(wheel.earliest(), earliest);

            let scale = rng.u32(0..30);
            now.0 += rng.u64(0..=1 << scale);
            let mut fired = Vec::new();
            wheel.expire(now, &mut fired);
            fired.sort_unstable();
            let expected = list.extract_if(.., |(due, _)| is_due(*due, now));
            assert_eq!(fired, expected.map(|(_, event)| event).collect::<Vec<_>>());
        }
    }
}

//! CoDel's control law (RFC 8289), for one flow.

use crate::packet::FULL_FRAME;
use crate::{Nanos, Rate};

/// A time in units of 512 ns that wraps. It is even, which leaves a bit free beside a packet.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp(pub u32);

const SHIFT: u32 = 9;
const TARGET: u32 = 5_000_000 >> SHIFT;
const INTERVAL: u32 = 100_000_000 >> SHIFT;

/// A time after every other. CoDel passes a packet that arrives or leaves at it.
pub(crate) const TIMELESS: Nanos = Nanos(u64::MAX);

impl Stamp {
    #[inline]
    pub fn new(time: Nanos) -> Self {
        Self((time.0 >> SHIFT) as u32 & !1)
    }

    #[inline]
    fn since(self, earlier: Self) -> i32 {
        self.0.wrapping_sub(earlier.0).cast_signed()
    }

    fn plus(self, span: u32) -> Self {
        Self(self.0.wrapping_add(span))
    }
}

/// The standing delay that a class tolerates.
#[derive(Clone, Copy)]
pub(super) struct Target(u32);

impl Target {
    /// 5 ms, or one and a half full frames at `rate` if that is longer.
    pub fn at(rate: Rate) -> Self {
        let frames = rate.time_for(u64::from(FULL_FRAME) * 3 / 2);
        Self(TARGET.max((frames.0 >> SHIFT) as u32))
    }

    /// A stretched target lengthens the round trip by as much.
    fn interval(self) -> u32 {
        INTERVAL + self.0 - TARGET
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Below,
    /// Above the target, for less than an interval so far.
    Above,
    Dropping,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Codel {
    state: State,
    /// When the delay will have been above the target for an interval.
    deadline: Stamp,
    drop_next: Stamp,
    count: u32,
    last_count: u32,
}

impl Codel {
    /// Whether to drop or mark the packet that came at `arrival`, which has `backlog` bytes
    /// behind it in its class.
    #[inline]
    pub fn signals(&mut self, now: Stamp, arrival: Stamp, backlog: u64, target: Target) -> bool {
        // A wait so long that the stamps have wrapped looks negative. A tiny negative one is real:
        // the clocks of two threads can differ.
        if (-INTERVAL.cast_signed()..target.0.cast_signed()).contains(&now.since(arrival))
            || backlog <= u64::from(FULL_FRAME)
            || now.0.max(arrival.0) == Stamp::new(TIMELESS).0
        {
            self.state = State::Below;
            return false;
        }
        self.signals_above(now, target.interval())
    }

    fn signals_above(&mut self, now: Stamp, interval: u32) -> bool {
        match self.state {
            State::Below => {
                self.state = State::Above;
                self.deadline = now.plus(interval);
                return false;
            }
            State::Above if now.since(self.deadline) >= 0 => {
                self.state = State::Dropping;
                // A rate of drops that lately controlled this flow is a good place to start.
                let needed = self.count - self.last_count;
                let lately = i64::from(now.since(self.drop_next)) < 16 * i64::from(interval);
                self.count = if needed > 1 && lately { needed } else { 1 };
                self.last_count = self.count;
                self.drop_next = now;
            }
            State::Dropping if now.since(self.drop_next) >= 0 => {
                self.count = self.count.saturating_add(1);
            }
            _ => return false,
        }
        let gap = f64::from(interval) / f64::from(self.count).sqrt();
        self.drop_next = self.drop_next.plus(gap as u32);
        true
    }
}

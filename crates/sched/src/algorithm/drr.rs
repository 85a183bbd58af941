//! Deficit Round Robin (Shreedhar and Varghese, 1996).

use std::collections::{BTreeMap, VecDeque};

use super::{Algorithm, NONE, entry};
use crate::Weight;
use crate::packet::FULL_FRAME;

/// Deficits count 2⁻²⁴ bytes, so that quanta keep their ratio whatever the smallest weight is.
const FRACTION: u32 = 24;

/// An active flow.
#[derive(Clone, Copy)]
struct Turn {
    flow: u32,
    head: u32,
    /// The deficit less the head packet: the flow may send while this is not negative.
    spare: i64,
}

pub(crate) struct Drr {
    current: Turn,
    ring: VecDeque<Turn>,
    weights: Vec<u32>,
    /// The quantum of weight 1, such that the smallest weight in use gets one full frame.
    unit: i64,
    /// How many flows have each weight.
    census: BTreeMap<u32, u32>,
}

impl Default for Drr {
    fn default() -> Self {
        Self {
            current: Turn {
                flow: NONE,
                head: 0,
                spare: 0,
            },
            ring: VecDeque::new(),
            weights: Vec::new(),
            unit: 0,
            census: BTreeMap::new(),
        }
    }
}

#[inline]
fn fixed(bytes: u32) -> i64 {
    i64::from(bytes) << FRACTION
}

impl Algorithm for Drr {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let new = weight.map_or(0, Weight::get);
        let old = std::mem::replace(entry(&mut self.weights, flow), new);
        if let Some(count) = self.census.get_mut(&old) {
            *count -= 1;
            if *count == 0 {
                self.census.remove(&old);
            }
        }
        if new > 0 {
            *self.census.entry(new).or_default() += 1;
        }
        let smallest = self
            .census
            .keys()
            .next()
            .map_or(1, |&weight| i64::from(weight));
        self.unit = (fixed(FULL_FRAME) + smallest - 1) / smallest;
        // A turn under way must not outlast the quantum that it would get now.
        if let Some(&weight) = self.weights.get(self.current.flow as usize) {
            self.current.spare = self.current.spare.min(i64::from(weight) * self.unit);
        }
    }

    #[inline]
    fn activate(&mut self, flow: u32, len: u32) {
        self.ring.push_back(Turn {
            flow,
            head: len,
            spare: -fixed(len),
        });
    }

    #[inline]
    fn pick(&mut self) -> Option<u32> {
        while self.current.flow == NONE {
            let mut turn = self.ring.pop_front()?;
            let weight = self.weights[turn.flow as usize];
            turn.spare += i64::from(weight) * self.unit;
            // A flow that has left earns nothing, but must be picked to be let go.
            if turn.spare >= 0 || weight == 0 {
                self.current = turn;
            } else {
                self.ring.push_back(turn);
            }
        }
        Some(self.current.flow)
    }

    #[inline]
    fn served(&mut self, _flow: u32, len: u32, next: Option<u32>) {
        let turn = &mut self.current;
        if let Some(next) = next {
            turn.spare += (i64::from(turn.head) - i64::from(len) - i64::from(next)) << FRACTION;
            turn.head = next;
            if turn.spare >= 0 {
                return;
            }
            self.ring.push_back(*turn);
        }
        turn.flow = NONE;
    }
}

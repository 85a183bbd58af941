//! Deficit Round Robin (Shreedhar and Varghese, 1996).

use std::collections::{BTreeMap, VecDeque};

use super::{Algorithm, Turn, entry};
use crate::Weight;
use crate::packet::FULL_FRAME;

/// Deficits count 2⁻²⁴ bytes, so that quanta keep their ratio whatever the smallest weight is.
const FRACTION: u32 = 24;

/// An active flow, and the length of its first packet.
#[derive(Clone, Copy)]
struct Waiting {
    flow: u32,
    head: u32,
    deficit: i64,
}

#[derive(Default)]
pub(crate) struct Drr {
    /// The deficit of the flow that was picked.
    deficit: i64,
    ring: VecDeque<Waiting>,
    weights: Vec<u32>,
    /// The quantum of weight 1, such that the smallest weight in use gets one full frame.
    unit: i64,
    /// How many flows have each weight.
    census: BTreeMap<u32, u32>,
    /// The weight under which each flow is in the census, or 0.
    counted: Vec<u32>,
}

#[inline]
fn fixed(bytes: u32) -> i64 {
    i64::from(bytes) << FRACTION
}

impl Drr {
    /// The ring has room for every flow, and saying so keeps a call to the allocator, and the
    /// spills around it, out of the loops.
    #[inline(always)]
    fn ring(&mut self) -> &mut VecDeque<Waiting> {
        assert!(self.ring.len() != self.ring.capacity());
        &mut self.ring
    }

    #[inline]
    fn quantum(&self, flow: u32) -> i64 {
        i64::from(self.weights[flow as usize]) * self.unit
    }
}

impl Algorithm for Drr {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let new = weight.map_or(0, Weight::get);
        // A flow that has left may still be active, and needs a quantum to be picked and let go.
        *entry(&mut self.weights, flow) = if new > 0 { new } else { Weight::MAX.get() };
        self.ring.reserve(self.weights.len() - self.ring.len());
        let old = std::mem::replace(entry(&mut self.counted, flow), new);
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
        // A turn that was cut short must not owe more than the quantum that resumes it.
        if let Some(&Waiting { flow, deficit, .. }) = self.ring.front() {
            self.ring[0].deficit = deficit.max(-self.quantum(flow));
        }
    }

    #[inline(always)]
    fn activate(&mut self, flow: u32, len: u32) {
        self.ring().push_back(Waiting {
            flow,
            head: len,
            deficit: 0,
        });
    }

    #[inline(always)]
    fn pick(&mut self) -> Option<Turn> {
        loop {
            let Waiting {
                flow,
                head,
                deficit,
            } = self.ring.pop_front()?;
            let deficit = deficit + self.quantum(flow);
            if deficit >= fixed(head) {
                self.deficit = deficit;
                return Some(Turn {
                    flow,
                    bytes: (deficit >> FRACTION) as u32,
                });
            }
            self.ring().push_back(Waiting {
                flow,
                head,
                deficit,
            });
        }
    }

    #[inline(always)]
    fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>) {
        let Some(head) = next else { return };
        let deficit = self.deficit - fixed(bytes);
        if deficit < fixed(head) {
            self.ring().push_back(Waiting {
                flow,
                head,
                deficit,
            });
        } else {
            // Its turn goes on at the next pick, which adds the quantum again.
            let deficit = deficit - self.quantum(flow);
            self.ring().push_front(Waiting {
                flow,
                head,
                deficit,
            });
        }
    }
}

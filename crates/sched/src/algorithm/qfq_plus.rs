//! QFQ+ (Valente, 2014): QFQ schedules aggregates of like flows, and DRR the flows in each.
//!
//! An aggregate's budget is one largest packet for each of its m active flows, spent as one round
//! of DRR. Its weight is m times a flow's, so a full budget moves its start on by one largest
//! packet at a flow's weight, whatever m is. Idle flows count in neither: otherwise their share
//! would go to the flows that happen to be beside them, and not to all.

use std::collections::BTreeSet;

use prefetch_index::prefetch_index;

use super::groups::Groups;
use super::{Algorithm, NONE, Turn, entry};
use crate::Weight;
use crate::packet::FULL_FRAME;

/// The most flows in an aggregate.
pub(crate) const AGGREGATE: u32 = u8::BITS;

#[derive(Clone, Default)]
#[repr(C)] // What activation reads comes first, on one cache line.
struct Aggregate {
    /// A bit for each place in it.
    active: u32,
    taken: u8,
    /// Whether it is in a bucket or in service.
    scheduled: bool,
    largest: u32,
    weight: Weight,
    flows: [u32; AGGREGATE as usize],
    deficits: [i32; AGGREGATE as usize],
}

/// The aggregate in service. Its sets are whole words, because a processor stalls when it reads a
/// word of which a byte has just been written.
struct Round {
    /// [`NONE`] between rounds.
    aggregate: u32,
    /// Places whose turn has not ended. The lowest has the turn.
    waiting: u32,
    /// Whether that one has had its quantum.
    resumed: bool,
    deficit: i32,
    bytes: u32,
    /// The most of its quantum that any flow has used.
    used: u32,
}

impl Default for Round {
    fn default() -> Self {
        Self {
            aggregate: NONE,
            waiting: 0,
            resumed: false,
            deficit: 0,
            bytes: 0,
            used: 0,
        }
    }
}

#[derive(Default)]
pub(crate) struct QfqPlus {
    round: Round,
    /// For each flow: its aggregate times [`AGGREGATE`] plus its place there, or [`NONE`].
    places: Vec<u32>,
    aggregates: Vec<Aggregate>,
    groups: Groups,
    /// Aggregates with room, as weight, largest packet and index.
    open: BTreeSet<(Weight, u32, u32)>,
    /// Aggregates that are neither used nor scheduled.
    spare: Vec<u32>,
}

#[inline]
fn split(place: u32) -> (u32, u32) {
    (place / AGGREGATE, 1 << (place % AGGREGATE))
}

impl QfqPlus {
    fn join(&mut self, flow: u32, weight: Weight, largest: u32, active: bool) {
        let like = self
            .open
            .range((weight, largest, 0)..=(weight, largest, u32::MAX))
            .next();
        let index = like.map(|&(.., index)| index).unwrap_or_else(|| {
            let index = self.spare.pop().unwrap_or(self.aggregates.len() as u32);
            *entry(&mut self.aggregates, index) = Aggregate {
                weight,
                largest,
                ..Aggregate::default()
            };
            self.groups.shape(index, weight, largest);
            self.groups.restart(index);
            self.open.insert((weight, largest, index));
            index
        });
        let aggregate = &mut self.aggregates[index as usize];
        let place = aggregate.taken.trailing_ones();
        aggregate.taken |= 1 << place;
        (
            aggregate.flows[place as usize],
            aggregate.deficits[place as usize],
        ) = (flow, 0);
        if aggregate.taken == u8::MAX {
            self.open.remove(&(weight, largest, index));
        }
        self.places[flow as usize] = index * AGGREGATE + place;
        self.groups.time.reweigh(None, Some(weight));
        if active {
            self.activate(flow, 0);
        }
    }

    /// Takes a flow out of its aggregate. Returns its weight, its largest packet and whether it
    /// was active.
    fn leave(&mut self, flow: u32) -> Option<(Weight, u32, bool)> {
        let (index, bit) = split(std::mem::replace(&mut self.places[flow as usize], NONE));
        let aggregate = self.aggregates.get_mut(index as usize)?;
        if self.round.aggregate == index {
            if self.round.resumed && self.round.waiting.trailing_zeros() == bit.trailing_zeros() {
                (self.round.resumed, self.round.used) = (false, aggregate.largest);
            }
            self.round.waiting &= !bit;
        }
        let was_active = aggregate.active & bit != 0;
        aggregate.active &= !bit;
        aggregate.taken &= !bit as u8;
        let key = (aggregate.weight, aggregate.largest, index);
        if aggregate.taken == 0 {
            self.open.remove(&key);
            self.spare.extend((!aggregate.scheduled).then_some(index));
        } else {
            self.open.insert(key);
        }
        self.groups.time.reweigh(Some(aggregate.weight), None);
        Some((aggregate.weight, aggregate.largest, was_active))
    }

    #[inline(never)]
    fn schedule(&mut self, index: u32) {
        self.groups.wake(index);
    }

    /// Charges the aggregate in service for what it had, and takes the next from QFQ.
    #[inline(never)]
    fn next_round(&mut self) -> Option<()> {
        let index = std::mem::replace(&mut self.round.aggregate, NONE);
        if let Some(aggregate) = self.aggregates.get_mut(index as usize) {
            self.groups.serve(self.round.bytes);
            self.groups.charge(index, self.round.used);
            if aggregate.active != 0 {
                self.groups.insert(index);
            } else {
                aggregate.scheduled = false;
                self.groups.rest(index);
                if aggregate.taken == 0 {
                    self.spare.push(index);
                }
            }
        }
        let aggregate = self.groups.front()?;
        self.groups.pop(aggregate);
        let waiting = self.aggregates[aggregate as usize].active;
        self.round = Round {
            aggregate,
            waiting,
            ..Round::default()
        };
        Some(())
    }
}

impl Algorithm for QfqPlus {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        self.places
            .resize(self.places.len().max(flow as usize + 1), NONE);
        let (_, largest, active) = self.leave(flow).unwrap_or((Weight::ONE, FULL_FRAME, false));
        // A flow that leaves while it is active keeps a place, to be picked and let go.
        if let Some(weight) = weight.or(active.then_some(Weight::ONE)) {
            self.join(flow, weight, largest, active);
        }
    }

    fn set_largest(&mut self, flow: u32, len: u32) {
        if let Some((weight, _, active)) = self.leave(flow) {
            self.join(flow, weight, len, active);
        }
    }

    #[inline(always)]
    fn activate(&mut self, flow: u32, _len: u32) {
        let (index, bit) = split(self.places[flow as usize]);
        let aggregate = &mut self.aggregates[index as usize];
        aggregate.active |= bit;
        if !aggregate.scheduled {
            aggregate.scheduled = true;
            self.schedule(index);
        }
    }

    #[inline(always)]
    fn pick(&mut self) -> Option<Turn> {
        while self.round.waiting == 0 {
            self.next_round()?;
        }
        let round = &mut self.round;
        let aggregate = &self.aggregates[round.aggregate as usize];
        let place = (round.waiting.trailing_zeros() % AGGREGATE) as usize;
        if !round.resumed {
            round.deficit = aggregate.deficits[place] + aggregate.largest.cast_signed();
        }
        Some(Turn {
            flow: aggregate.flows[place],
            bytes: round.deficit.max(0).cast_unsigned(),
        })
    }

    #[inline(always)]
    fn served(&mut self, _flow: u32, bytes: u32, next: Option<u32>) {
        let round = &mut self.round;
        let deficit = round.deficit - bytes.cast_signed();
        round.bytes += bytes;
        if next.is_some_and(|next| next.cast_signed() <= deficit) {
            (round.resumed, round.deficit) = (true, deficit);
            return;
        }
        let aggregate = &mut self.aggregates[round.aggregate as usize];
        let waiting = round.waiting;
        let place = (waiting.trailing_zeros() % AGGREGATE) as usize;
        (round.resumed, round.waiting) = (false, waiting & waiting.wrapping_sub(1));
        if next.is_some() {
            aggregate.deficits[place] = deficit;
            round.used = aggregate.largest;
        } else {
            aggregate.deficits[place] = 0;
            aggregate.active ^= waiting ^ round.waiting;
            round.used = round.used.max(
                aggregate
                    .largest
                    .saturating_sub(deficit.max(0).cast_unsigned()),
            );
        }
    }

    #[inline]
    fn prefetch(&self, flow: u32) {
        if let Some(&place) = self.places.get(flow as usize) {
            prefetch_index(&self.aggregates, split(place).0 as usize);
            self.groups.prefetch(split(place).0);
        }
    }
}

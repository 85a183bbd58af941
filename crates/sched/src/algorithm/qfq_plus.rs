//! QFQ+ (Valente, 2014): QFQ schedules aggregates of like flows, and DRR the flows in each.
//!
//! An aggregate's budget is one largest packet for each of its m active flows, spent as one round
//! of DRR. Its weight is m times a flow's, so a full budget moves its start on by one largest
//! packet at a flow's weight, whatever m is. Idle flows count in neither: otherwise their share
//! would go to the flows that happen to be beside them, and not to all.

use std::collections::BTreeSet;

use super::groups::Groups;
use super::{Algorithm, NONE, entry};
use crate::Weight;
use crate::packet::{FULL_FRAME, planned_len};

/// The most flows in an aggregate.
pub(crate) const AGGREGATE: u32 = u8::BITS;

#[derive(Clone, Copy, Default)]
struct Member {
    flow: u32,
    head: u32,
    /// The deficit less the head packet: the flow may send while this is not negative.
    spare: i32,
}

#[derive(Clone, Default)]
struct Aggregate {
    weight: Weight,
    largest: u32,
    /// A bit for each place in it.
    taken: u8,
    active: u8,
    /// Whether it is in a bucket or in service.
    scheduled: bool,
}

/// The aggregate in service.
#[derive(Default)]
struct Round {
    aggregate: Option<u32>,
    largest: u32,
    /// Places whose turn is still to come.
    waiting: u8,
    bytes: u32,
    /// The most of its quantum that any flow has used.
    used: u32,
}

pub(crate) struct QfqPlus {
    /// The place of the flow whose turn it is, and its state, which is stale in `members`.
    turn: u32,
    current: Member,
    round: Round,
    groups: Groups,
    /// For each flow: its aggregate times [`AGGREGATE`], plus its place there.
    places: Vec<Option<u32>>,
    members: Vec<Member>,
    aggregates: Vec<Aggregate>,
    /// Aggregates with room, as weight, largest packet and index.
    open: BTreeSet<(Weight, u32, u32)>,
    /// Aggregates that are neither used nor scheduled.
    spare: Vec<u32>,
}

impl Default for QfqPlus {
    fn default() -> Self {
        Self {
            turn: NONE,
            current: Member::default(),
            round: Round::default(),
            groups: Groups::default(),
            places: Vec::new(),
            members: Vec::new(),
            aggregates: Vec::new(),
            open: BTreeSet::new(),
            spare: Vec::new(),
        }
    }
}

#[inline]
fn split(place: u32) -> (u32, u8) {
    (place / AGGREGATE, 1 << (place % AGGREGATE))
}

impl QfqPlus {
    fn join(&mut self, flow: u32, weight: Weight, largest: u32) -> u32 {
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
        let place = index * AGGREGATE + aggregate.taken.trailing_ones();
        aggregate.taken |= split(place).1;
        if aggregate.taken == u8::MAX {
            self.open.remove(&(weight, largest, index));
        }
        entry(&mut self.members, place).flow = flow;
        self.places[flow as usize] = Some(place);
        self.groups.time.reweigh(None, Some(weight));
        place
    }

    /// Takes a flow out of its aggregate. Returns its state if it was active.
    fn leave(&mut self, place: u32) -> Option<Member> {
        let (index, bit) = split(place);
        if self.turn == place {
            self.members[place as usize] = self.current;
            self.round.used = self.round.largest;
            self.turn = NONE;
        }
        if self.round.aggregate == Some(index) {
            self.round.waiting &= !bit;
        }
        let aggregate = &mut self.aggregates[index as usize];
        let was_active = aggregate.active & bit != 0;
        aggregate.active &= !bit;
        aggregate.taken &= !bit;
        let key = (aggregate.weight, aggregate.largest, index);
        if aggregate.taken == 0 {
            self.open.remove(&key);
            self.spare.extend((!aggregate.scheduled).then_some(index));
        } else {
            self.open.insert(key);
        }
        self.groups.time.reweigh(Some(aggregate.weight), None);
        was_active.then_some(self.members[place as usize])
    }

    /// Moves a flow to an aggregate that allows for packets of `len` bytes.
    #[cold]
    fn outgrow(&mut self, place: u32, len: u32) -> u32 {
        let weight = self.aggregates[split(place).0 as usize].weight;
        let flow = self.members[place as usize].flow;
        let state = self.leave(place);
        let place = self.join(flow, weight, planned_len(len));
        if let Some(state) = state {
            self.wake(place, state.head, state.spare);
        }
        place
    }

    #[inline]
    fn wake(&mut self, place: u32, head: u32, spare: i32) {
        let member = &mut self.members[place as usize];
        (member.head, member.spare) = (head, spare);
        let (index, bit) = split(place);
        let aggregate = &mut self.aggregates[index as usize];
        aggregate.active |= bit;
        if !aggregate.scheduled {
            aggregate.scheduled = true;
            self.groups.wake(index);
        }
    }

    /// Charges the aggregate in service for what it had, and takes the next from QFQ.
    fn next_round(&mut self) -> Option<()> {
        if let Some(index) = self.round.aggregate.take() {
            self.groups.serve(self.round.bytes);
            self.groups.charge(index, self.round.used);
            let aggregate = &mut self.aggregates[index as usize];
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
        let index = self.groups.front()?;
        self.groups.pop(index);
        let Aggregate {
            largest, active, ..
        } = self.aggregates[index as usize];
        self.round = Round {
            aggregate: Some(index),
            largest,
            waiting: active,
            bytes: 0,
            used: 0,
        };
        Some(())
    }

    /// Ends the turn of a flow that stays active.
    #[inline]
    fn yield_turn(&mut self, place: u32, member: Member) {
        self.members[place as usize] = member;
        self.round.used = self.round.largest;
    }
}

impl Algorithm for QfqPlus {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let old = entry(&mut self.places, flow).take();
        let state = old.and_then(|place| self.leave(place));
        // A flow that leaves while it is active keeps a place, to be picked and let go.
        if let Some(weight) = weight.or(state.map(|_| Weight::ONE)) {
            let place = self.join(
                flow,
                weight,
                state.map_or(FULL_FRAME, |s| planned_len(s.head)),
            );
            if let Some(state) = state {
                self.wake(place, state.head, -state.head.cast_signed());
            }
        }
    }

    #[inline]
    fn activate(&mut self, flow: u32, len: u32) {
        let Some(mut place) = self.places[flow as usize] else {
            return;
        };
        if len > self.aggregates[split(place).0 as usize].largest {
            place = self.outgrow(place, len);
        }
        self.wake(place, len, -len.cast_signed());
    }

    #[inline]
    fn pick(&mut self) -> Option<u32> {
        while self.turn == NONE {
            let (Some(index), 1..) = (self.round.aggregate, self.round.waiting) else {
                self.next_round()?;
                continue;
            };
            let place = index * AGGREGATE + self.round.waiting.trailing_zeros();
            self.round.waiting &= self.round.waiting - 1;
            let mut member = self.members[place as usize];
            member.spare += self.round.largest.cast_signed();
            if member.spare >= 0 {
                (self.turn, self.current) = (place, member);
            } else {
                self.yield_turn(place, member);
            }
        }
        Some(self.current.flow)
    }

    #[inline]
    fn served(&mut self, _flow: u32, len: u32, next: Option<u32>) {
        let (place, largest) = (self.turn, self.round.largest);
        self.round.bytes += len;
        let deficit = self.current.spare + self.current.head.cast_signed() - len.cast_signed();
        if let Some(next) = next {
            (self.current.head, self.current.spare) = (next, deficit - next.cast_signed());
            if self.current.spare < 0 {
                self.yield_turn(place, self.current);
                self.turn = NONE;
            }
        } else {
            let used = largest.saturating_sub(deficit.max(0).cast_unsigned());
            self.round.used = self.round.used.max(used);
            let (index, bit) = split(place);
            self.aggregates[index as usize].active &= !bit;
            self.turn = NONE;
        }
        let longest = len.max(next.unwrap_or(0));
        if longest > largest {
            self.outgrow(place, longest);
        }
    }
}

//! Quick Fair Queueing: each flow is an entry of [`Groups`].

use super::groups::Groups;
use super::{Algorithm, Turn, entry};
use crate::Weight;
use crate::packet::FULL_FRAME;

#[derive(Clone, Default)]
struct Flow {
    largest: u32,
    weight: Option<Weight>,
}

#[derive(Default)]
pub(crate) struct Qfq {
    groups: Groups,
    flows: Vec<Flow>,
}

impl Algorithm for Qfq {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let state = entry(&mut self.flows, flow);
        if state.weight != weight {
            self.groups.time.reweigh(state.weight, weight);
            *state = Flow {
                largest: state.weight.map_or(FULL_FRAME, |_| state.largest),
                weight,
            };
            self.groups
                .shape(flow, weight.unwrap_or_default(), state.largest);
            // A lead or lag earned at one weight means nothing at another.
            self.groups.restart(flow);
        }
    }

    fn set_largest(&mut self, flow: u32, len: u32) {
        let state = &mut self.flows[flow as usize];
        state.largest = len;
        self.groups
            .shape(flow, state.weight.unwrap_or_default(), len);
    }

    #[inline(always)]
    fn activate(&mut self, flow: u32, _len: u32) {
        self.groups.wake(flow);
    }

    #[inline(always)]
    fn pick(&mut self) -> Option<Turn> {
        let flow = self.groups.front()?;
        Some(Turn {
            flow,
            bytes: self.groups.reach(flow),
        })
    }

    #[inline(always)]
    fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>) {
        let stays = self.groups.charge(flow, bytes) && next.is_some();
        if !stays {
            self.groups.pop(flow);
        }
        self.groups.serve(bytes);
        match next {
            Some(_) if stays => {}
            Some(_) => self.groups.insert(flow),
            None => self.groups.rest(flow),
        }
    }

    #[inline]
    fn prefetch(&self, flow: u32) {
        self.groups.prefetch(flow);
    }
}

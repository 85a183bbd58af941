//! Quick Fair Queueing: each flow is an entry of [`Groups`].

use super::groups::Groups;
use super::{Algorithm, entry};
use crate::Weight;
use crate::packet::planned_len;

#[derive(Clone, Default)]
struct Flow {
    /// The largest packet that its group allows for, or 0 until it next takes up its weight.
    largest: u32,
    weight: Option<Weight>,
}

#[derive(Default)]
pub(crate) struct Qfq {
    groups: Groups,
    flows: Vec<Flow>,
}

impl Qfq {
    /// Fits a flow that is in no bucket to a packet of `len` bytes, or to a new weight.
    #[cold]
    fn regroup(&mut self, flow: u32, len: u32) {
        let state = &mut self.flows[flow as usize];
        let reweighed = state.largest == 0;
        state.largest = planned_len(len);
        self.groups
            .shape(flow, state.weight.unwrap_or_default(), state.largest);
        if reweighed {
            self.groups.restart(flow);
        }
    }
}

impl Algorithm for Qfq {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let state = entry(&mut self.flows, flow);
        if state.weight != weight {
            self.groups.time.reweigh(state.weight, weight);
            *state = Flow { largest: 0, weight };
        }
    }

    #[inline]
    fn activate(&mut self, flow: u32, len: u32) {
        if len > self.flows[flow as usize].largest {
            self.regroup(flow, len);
        }
        self.groups.wake(flow);
    }

    #[inline]
    fn pick(&mut self) -> Option<u32> {
        self.groups.front()
    }

    #[inline]
    fn served(&mut self, flow: u32, len: u32, next: Option<u32>) {
        let longest = len.max(next.unwrap_or(0));
        let outgrown = longest > self.flows[flow as usize].largest;
        if outgrown {
            self.regroup(flow, longest);
        }
        let stays = self.groups.charge(flow, len) && !outgrown && next.is_some();
        if !stays {
            self.groups.pop(flow);
        }
        self.groups.serve(len);
        match next {
            Some(_) if stays => {}
            Some(_) => self.groups.insert(flow),
            None => self.groups.rest(flow),
        }
    }
}

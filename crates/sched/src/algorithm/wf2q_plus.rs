//! WF2Q+ (Bennett and Zhang, 1997): of the flows that have started, serve the first to finish.

use super::sorted::{Entry, Sorted};
use super::virtual_time::{Epoch, Tag, VirtualTime, byte_span};
use super::{Algorithm, entry};
use crate::Weight;

#[derive(Clone, Default)]
struct Flow {
    /// Where its head packet starts or, while it is idle, where its last one finished.
    start: Tag,
    byte: u64,
    head: u32,
    epoch: Epoch,
    weight: Option<Weight>,
    /// A lead or lag earned at one weight means nothing at another.
    reweighed: bool,
}

#[derive(Default)]
pub(crate) struct Wf2qPlus {
    time: VirtualTime,
    flows: Vec<Flow>,
    /// Flows that have started, by finish.
    eligible: Sorted,
    /// The other active flows, by start.
    waiting: Sorted,
}

impl Flow {
    #[inline]
    fn finish(&self) -> Tag {
        self.start.plus(u64::from(self.head) * self.byte)
    }
}

impl Wf2qPlus {
    #[inline]
    fn queue(&mut self, flow: u32, head: u32) {
        let state = &mut self.flows[flow as usize];
        state.head = head;
        if state.reweighed {
            state.reweighed = false;
            state.start = self.time.now();
        }
        if state.start.is_after(self.time.now()) {
            self.waiting.push(Entry {
                tag: state.start,
                flow,
            });
        } else {
            self.eligible.push(Entry {
                tag: state.finish(),
                flow,
            });
        }
    }
}

impl Algorithm for Wf2qPlus {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        let state = entry(&mut self.flows, flow);
        self.time.reweigh(state.weight, weight);
        state.reweighed |= state.weight != weight;
        state.weight = weight;
        state.byte = weight.map_or(0, byte_span);
    }

    #[inline]
    fn activate(&mut self, flow: u32, len: u32) {
        let state = &mut self.flows[flow as usize];
        if !(self.time.is_recent(state.epoch) && state.start.is_after(self.time.now())) {
            state.start = self.time.now();
        }
        self.queue(flow, len);
    }

    #[inline]
    fn pick(&mut self) -> Option<u32> {
        if self.eligible.is_empty() {
            self.time.reach(self.waiting.first()?.tag);
        }
        while let Some(Entry { tag, flow }) = self.waiting.first()
            && !tag.is_after(self.time.now())
        {
            self.waiting.pop();
            self.eligible.push(Entry {
                tag: self.flows[flow as usize].finish(),
                flow,
            });
        }
        self.eligible.pop().map(|entry| entry.flow)
    }

    #[inline]
    fn served(&mut self, flow: u32, len: u32, next: Option<u32>) {
        self.time.serve(len);
        let state = &mut self.flows[flow as usize];
        state.start = state.start.plus(u64::from(len) * state.byte);
        match next {
            Some(next) => self.queue(flow, next),
            None => state.epoch = self.time.epoch(),
        }
    }
}

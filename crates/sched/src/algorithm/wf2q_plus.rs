//! WF2Q+ (Bennett and Zhang, 1997): of the flows that have started, serve the first to finish.

use prefetch_index::prefetch_index;

use super::sorted::{Entry, Sorted};
use super::virtual_time::{Epoch, Tag, VirtualTime, byte_span};
use super::{Algorithm, Turn, entry};
use crate::Weight;

#[derive(Clone, Default)]
struct Flow {
    /// Where its head packet starts or, while it is idle, where its last one finished.
    start: Tag,
    byte: u64,
    head: u32,
    epoch: Epoch,
    weight: Option<Weight>,
    active: bool,
}

#[derive(Default)]
pub(crate) struct Wf2qPlus {
    time: VirtualTime,
    /// How far the last packet moved the time. It may still be on the wire, so a flow that wakes
    /// starts before it.
    last_span: u64,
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
        state.active = true;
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
        if state.weight == weight {
            return;
        }
        self.time.reweigh(state.weight, weight);
        self.last_span = 0;
        // A lead or lag earned at one weight means nothing at another.
        let (start, byte) = (self.time.now(), weight.map_or(0, byte_span));
        *state = Flow {
            start,
            byte,
            epoch: self.time.epoch(),
            weight,
            ..*state
        };
        let head = state.head;
        if state.active && (self.waiting.remove(flow) || self.eligible.remove(flow)) {
            self.queue(flow, head);
        }
    }

    #[inline]
    fn prefetch(&self, flow: u32) {
        prefetch_index(&self.flows, flow as usize);
    }

    #[inline]
    fn activate(&mut self, flow: u32, len: u32) {
        let state = &mut self.flows[flow as usize];
        let now = self.time.now().plus(self.last_span.wrapping_neg());
        if !(self.time.is_recent(state.epoch) && state.start.is_after(now)) {
            state.start = now;
        }
        self.queue(flow, len);
    }

    #[inline]
    fn pick(&mut self) -> Option<Turn> {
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
        self.eligible
            .pop()
            .map(|entry| Turn::one_packet(entry.flow))
    }

    #[inline]
    fn served(&mut self, flow: u32, len: u32, next: Option<u32>) {
        let before = self.time.now();
        self.time.serve(len);
        self.last_span = self.time.now().since(before);
        let state = &mut self.flows[flow as usize];
        state.start = state.start.plus(u64::from(len) * state.byte);
        match next {
            Some(next) => self.queue(flow, next),
            None => (state.active, state.epoch) = (false, self.time.epoch()),
        }
    }
}

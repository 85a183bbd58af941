//! First in, first out, across flows.

use std::collections::VecDeque;

use super::{Algorithm, Turn, entry};
use crate::Weight;

#[derive(Clone, Default)]
struct Flow {
    active: bool,
    /// Whether it is in `Fifo::overdue`.
    listed: bool,
    /// Tickets that reached the front while a maximum held the flow back.
    owed: u32,
    /// How many of its oldest tickets stand for packets that have gone.
    void: u32,
}

/// Each packet takes a ticket that names its flow, and tickets are served in order.
#[derive(Default)]
pub(crate) struct Fifo {
    tickets: VecDeque<u32>,
    /// Flows that may have tickets owed, which are older than any other.
    overdue: VecDeque<u32>,
    flows: Vec<Flow>,
    void: usize,
}

impl Algorithm for Fifo {
    fn set_weight(&mut self, flow: u32, _weight: Option<Weight>) {
        entry(&mut self.flows, flow);
    }

    #[inline]
    fn activate(&mut self, flow: u32, _len: u32) {
        let state = &mut self.flows[flow as usize];
        state.active = true;
        if state.owed > 0 && !state.listed {
            state.listed = true;
            self.overdue.push_back(flow);
        }
    }

    #[inline]
    fn pick(&mut self) -> Option<Turn> {
        while let Some(&flow) = self.overdue.front() {
            let state = &mut self.flows[flow as usize];
            if state.active && state.owed > 0 {
                state.owed -= 1;
                return Some(Turn::one_packet(flow));
            }
            state.listed = false;
            self.overdue.pop_front();
        }
        loop {
            let flow = self.tickets.pop_front()?;
            let state = &mut self.flows[flow as usize];
            if state.void > 0 {
                state.void -= 1;
                self.void -= 1;
            } else if state.active {
                return Some(Turn::one_packet(flow));
            } else {
                state.owed += 1;
            }
        }
    }

    #[inline]
    fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>) {
        if next.is_none() {
            let state = &mut self.flows[flow as usize];
            state.active = false;
            state.owed += u32::from(bytes == 0);
        }
    }

    #[inline]
    fn arrived(&mut self, flow: u32) {
        self.tickets.push_back(flow);
    }

    fn withdrawn(&mut self, flow: u32) {
        let state = &mut self.flows[flow as usize];
        if state.owed > 0 {
            state.owed -= 1;
            return;
        }
        state.void += 1;
        self.void += 1;
        // On a stalled link, void tickets never reach the front.
        if self.void > self.tickets.len() / 2 {
            self.void = 0;
            self.tickets.retain(|&flow| {
                let state = &mut self.flows[flow as usize];
                let valid = state.void == 0;
                state.void = state.void.saturating_sub(1);
                valid
            });
        }
    }
}

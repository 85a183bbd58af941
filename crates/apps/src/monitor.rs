//! A monitor of flows.

use std::collections::HashMap;

use fairwire_buffer::{Frame, prefetched};
use fairwire_packet::{Framing, Parser};
use foldhash::fast::RandomState;

use crate::{App, Exits, Flow};

/// What has been seen of a flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowCounts {
    /// Its frames. One that the kernel merged counts once.
    pub packets: u64,
    /// Their bytes.
    pub bytes: u64,
    /// When the first was retrieved, in nanoseconds.
    pub first: u64,
    /// When the last was retrieved.
    pub last: u64,
}

/// Counts the frames of each flow, and forwards none.
pub struct Monitor {
    parser: Parser,
    flows: HashMap<Flow, FlowCounts, RandomState>,
    limit: usize,
    rest: FlowCounts,
}

impl Monitor {
    /// A monitor with room for `limit` flows.
    pub fn new(limit: usize) -> Self {
        Self {
            parser: Parser::new(Framing::Ethernet),
            flows: HashMap::with_capacity_and_hasher(limit, RandomState::default()),
            limit,
            rest: FlowCounts::default(),
        }
    }

    /// Every flow, in no order.
    pub fn flows(&self) -> impl Iterator<Item = (&Flow, &FlowCounts)> {
        self.flows.iter()
    }

    /// The frames that were not IP, or whose flow found no room.
    pub fn rest(&self) -> FlowCounts {
        self.rest
    }
}

impl App for Monitor {
    fn handle(&mut self, now: u64, _: usize, frames: &mut Vec<Frame>, exits: &mut Exits) {
        for frame in prefetched(frames) {
            let counts = match Flow::of(&self.parser.parse(frame)) {
                Some(flow) if self.flows.len() < self.limit => self.flows.entry(flow).or_default(),
                Some(flow) => self.flows.get_mut(&flow).unwrap_or(&mut self.rest),
                None => &mut self.rest,
            };
            if counts.packets == 0 {
                counts.first = now;
            }
            counts.last = now;
            counts.packets += 1;
            counts.bytes += frame.len() as u64;
        }
        frames.drain(..).for_each(|frame| exits.cache.free(frame));
    }
}

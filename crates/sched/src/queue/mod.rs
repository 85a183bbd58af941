//! Where packets wait: one pool, threaded into FIFOs or into flow queues under CoDel.

mod codel;
mod fifo;
mod flows;
mod overflow;
mod pool;

pub(crate) use codel::TIMELESS;
pub(crate) use fifo::Fifo;
pub(crate) use flows::{FlowQueue, FlowTable, Stamped};
pub(crate) use overflow::{Overflow, Queues};
pub(crate) use pool::{Capacity, Pool, Size};

/// The end of a list.
const END: u32 = u32::MAX;

//! What each class is guaranteed, however the others behave.
//!
//! A lag here is a T-WFI: a class that holds Q bytes sends them within Q / rate + lag.

mod allowance;
mod equations;
mod service;
mod tree;

pub(crate) use allowance::{allowance_time, allowances};
pub(crate) use equations::time;
pub use equations::{drr, pipeline, qfq, qfq_plus, wf2q_plus};

use crate::{Kind, Nanos};

/// What orders siblings that are under their minimums, with the minimums as weights.
pub(crate) const AMONG_MINIMUMS: Kind = Kind::QfqPlus;

/// A class's guarantee.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Bound {
    /// The least that it gets while it is backlogged, in bits a second.
    pub rate: u64,
    /// The most that it falls behind that rate, or `None` if it can be starved.
    pub lag: Option<Nanos>,
}

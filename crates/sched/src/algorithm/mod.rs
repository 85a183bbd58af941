//! The interface of a scheduling algorithm, and the five that are built in.

mod any;
mod drr;
mod fifo;
mod groups;
mod qfq;
mod qfq_plus;
mod sorted;
mod virtual_time;
mod wf2q_plus;

use std::{fmt, str::FromStr};

pub(crate) use any::{Any, with_algorithm};
pub(crate) use drr::Drr;
pub(crate) use fifo::Fifo;
pub(crate) use qfq::Qfq;
pub(crate) use qfq_plus::{AGGREGATE, QfqPlus};
pub(crate) use wf2q_plus::Wf2qPlus;

use crate::{Error, Weight};

/// Chooses among flows that have something to send. It never sees a packet.
///
/// A flow here is one of a set of sibling classes, numbered from 0. The scheduler keeps to this
/// order: [`set_weight`](Self::set_weight) first; [`activate`](Self::activate) only for a flow
/// that is not active; and one [`served`](Self::served) straight after each
/// [`pick`](Self::pick) that names a flow.
///
/// A length given ahead of time is exact for a FIFO that drops nothing. For flow queues, or a
/// class with children, it is a guess, so charge the bytes that `served` reports.
///
/// ```
/// use std::collections::BinaryHeap;
/// use fairwire_sched::{Algorithm, Kind, Turn, Weight};
///
/// /// The flow with the highest number always wins.
/// #[derive(Default)]
/// struct Strict(BinaryHeap<u32>);
///
/// impl Algorithm for Strict {
///     fn set_weight(&mut self, _flow: u32, _weight: Option<Weight>) {}
///     fn activate(&mut self, flow: u32, _len: u32) {
///         self.0.push(flow);
///     }
///     fn pick(&mut self) -> Option<Turn> {
///         self.0.pop().map(Turn::one_packet)
///     }
///     fn served(&mut self, flow: u32, _len: u32, next: Option<u32>) {
///         self.0.extend(next.map(|_| flow));
///     }
/// }
///
/// let kind = Kind::Custom(|| Box::new(Strict::default()));
/// ```
pub trait Algorithm: Send {
    /// Adds a flow, or changes its weight, or with `None` says that it has left. A new flow takes
    /// the next number or that of one that left. The flow may be active.
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>);

    /// The flow is about to queue packets of up to `len` bytes. Until this is said, they are at
    /// most 1,538 bytes long. The flow may be active.
    fn set_largest(&mut self, _flow: u32, _len: u32) {}

    /// The flow becomes active, with a packet of `len` bytes.
    fn activate(&mut self, flow: u32, len: u32);

    /// The active flow that sends next. It is `None` only if no flow is active.
    fn pick(&mut self) -> Option<Turn>;

    /// The picked flow sent `bytes`, which may be less than its turn allowed, and is 0 if it
    /// turned out to have nothing that it may send. It stays active if it has a `next` packet,
    /// of that length.
    fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>);

    /// The flow may soon be activated, so its state is worth fetching into the cache.
    fn prefetch(&self, _flow: u32) {}

    /// One more packet waits in the flow, whether it is active or not.
    fn arrived(&mut self, _flow: u32) {}

    /// The flow lost a packet without being picked: dropped, or sent under its minimum.
    fn withdrawn(&mut self, _flow: u32) {}
}

/// An algorithm's decision.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Turn {
    /// The flow that sends its first packet, whatever its length.
    pub flow: u32,
    /// It may go on sending while all that it sends fits in this many bytes.
    pub bytes: u32,
}

impl Turn {
    /// A turn that ends after the first packet.
    #[inline]
    pub const fn one_packet(flow: u32) -> Self {
        Self { flow, bytes: 0 }
    }
}

/// Names an algorithm.
#[derive(Clone, Copy, Debug, Default)]
pub enum Kind {
    /// Order of arrival. Weights have no effect.
    Fifo,
    /// Deficit Round Robin: the fastest, with a lag that grows with the number of flows.
    Drr,
    /// WF2Q+: the smallest lag, at O(log N) a packet.
    Wf2qPlus,
    /// Quick Fair Queueing: a lag of a few packets, at O(1).
    Qfq,
    /// QFQ over aggregates of flows: nearly QFQ's lag at nearly DRR's cost.
    #[default]
    QfqPlus,
    /// The caller's own. The function is called once for each set of siblings.
    Custom(fn() -> Box<dyn Algorithm>),
}

impl Kind {
    /// Every algorithm that has a name.
    pub const BUILT_IN: [Self; 5] = [
        Self::Fifo,
        Self::Drr,
        Self::Wf2qPlus,
        Self::Qfq,
        Self::QfqPlus,
    ];

    /// Its name in a configuration.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Drr => "drr",
            Self::Wf2qPlus => "wf2q+",
            Self::Qfq => "qfq",
            Self::QfqPlus => "qfq+",
            Self::Custom(_) => "custom",
        }
    }

    /// Whether it may use [`Algorithm::arrived`] and [`Algorithm::withdrawn`].
    pub(crate) const fn counts_packets(self) -> bool {
        matches!(self, Self::Fifo | Self::Custom(_))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let named = |kind: &Self| kind.name().eq_ignore_ascii_case(name.trim());
        Self::BUILT_IN
            .into_iter()
            .find(named)
            .ok_or_else(|| Error::Algorithm(name.into()))
    }
}

/// No flow.
const NONE: u32 = u32::MAX;

/// The state of `flow`, which is made if the flow is new.
fn entry<T: Clone + Default>(flows: &mut Vec<T>, flow: u32) -> &mut T {
    if flows.len() <= flow as usize {
        flows.resize(flow as usize + 1, T::default());
    }
    &mut flows[flow as usize]
}

//! An algorithm chosen at run time, with the built-in ones called directly.

use super::{Algorithm, Drr, Fifo, Kind, Qfq, QfqPlus, Turn, Wf2qPlus};
use crate::Weight;

#[repr(u8)] // A plain tag is quicker to read than one folded into a field.
pub(crate) enum Any {
    Fifo(Fifo),
    Drr(Drr),
    Wf2qPlus(Wf2qPlus),
    Qfq(Qfq),
    QfqPlus(QfqPlus),
    Custom(Box<dyn Algorithm>),
}

/// Evaluates `$body` with `$name` bound to the algorithm inside `$any`, compiled once for each.
macro_rules! with_algorithm {
    ($any:expr, $name:ident => $body:expr) => {
        match $any {
            Any::Fifo($name) => $body,
            Any::Drr($name) => $body,
            Any::Wf2qPlus($name) => $body,
            Any::Qfq($name) => $body,
            Any::QfqPlus($name) => $body,
            Any::Custom(boxed) => {
                let $name = &mut **boxed;
                $body
            }
        }
    };
}
pub(crate) use with_algorithm;

/// The same, for a call made for each packet. The default is tested for first and inlined, and
/// the rest are kept out of the way: the indirect jump of a `match` is slow in a virtual machine.
macro_rules! default_first {
    ($any:expr, $name:ident => $body:expr) => {
        match $any {
            Any::QfqPlus($name) => $body,
            other => apart(|| with_algorithm!(other, $name => $body)),
        }
    };
}

#[inline(never)]
fn apart<T>(call: impl FnOnce() -> T) -> T {
    call()
}

impl Any {
    pub fn new(kind: Kind) -> Self {
        match kind {
            Kind::Fifo => Self::Fifo(Fifo::default()),
            Kind::Drr => Self::Drr(Drr::default()),
            Kind::Wf2qPlus => Self::Wf2qPlus(Wf2qPlus::default()),
            Kind::Qfq => Self::Qfq(Qfq::default()),
            Kind::QfqPlus => Self::QfqPlus(QfqPlus::default()),
            Kind::Custom(make) => Self::Custom(make()),
        }
    }
}

impl Algorithm for Any {
    fn set_weight(&mut self, flow: u32, weight: Option<Weight>) {
        with_algorithm!(self, algorithm => algorithm.set_weight(flow, weight));
    }

    #[inline(always)]
    fn activate(&mut self, flow: u32, len: u32) {
        default_first!(self, algorithm => algorithm.activate(flow, len));
    }

    #[inline(always)]
    fn pick(&mut self) -> Option<Turn> {
        default_first!(self, algorithm => algorithm.pick())
    }

    #[inline(always)]
    fn served(&mut self, flow: u32, bytes: u32, next: Option<u32>) {
        default_first!(self, algorithm => algorithm.served(flow, bytes, next));
    }

    fn set_largest(&mut self, flow: u32, len: u32) {
        with_algorithm!(self, algorithm => algorithm.set_largest(flow, len));
    }

    #[inline(always)]
    fn prefetch(&self, flow: u32) {
        match self {
            Self::QfqPlus(algorithm) => algorithm.prefetch(flow),
            other => apart(|| match other {
                Self::Qfq(algorithm) => algorithm.prefetch(flow),
                Self::Wf2qPlus(algorithm) => algorithm.prefetch(flow),
                Self::Custom(algorithm) => algorithm.prefetch(flow),
                _ => {}
            }),
        }
    }

    fn arrived(&mut self, flow: u32) {
        with_algorithm!(self, algorithm => algorithm.arrived(flow));
    }

    fn withdrawn(&mut self, flow: u32) {
        with_algorithm!(self, algorithm => algorithm.withdrawn(flow));
    }
}

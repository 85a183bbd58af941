//! The traffic of the scheduler's benchmarks: a fixed population of packets that circulates.

use std::ops::Range;

use fairwire_sched::{Class, ClassId, Kind, Overhead, Rate, Tree, Weight};

use crate::Error;

/// The peer's population, burst and link: fast enough that only the CPU limits.
pub const POPULATION: u32 = 2048;
pub const BURST: usize = 256;
pub const LINK_BITS: u64 = 800_000_000_000;

/// Too many for a branch predictor to learn.
const SCRIPT: usize = 1 << 17;

/// Where a packet that has left goes next.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// 2,048 packets of 64 bytes visit the flows in turn, as in the rte_sched peer
    RoundRobin,
    /// Each packet returns to its own flow, so that every flow always has some
    Backlogged,
    /// Weights from 1 to 10, and frames from 60 to 1,514 bytes for flows drawn at random
    Mixed,
}

/// Gives the class and the charged length of each packet in turn.
pub trait Arrivals {
    /// `last` is the class that the packet has just left.
    fn next(&mut self, last: ClassId) -> (ClassId, u32);
}

/// Evaluates `$body` with `$arrivals` bound to the workload's [`Arrivals`] over a range of
/// classes, compiled once for each.
macro_rules! with_arrivals {
    ($workload:expr, $classes:expr, $arrivals:ident => $body:expr) => {
        match $workload {
            $crate::workload::Workload::RoundRobin => {
                let $arrivals = $crate::workload::RoundRobin::new($classes);
                $body
            }
            $crate::workload::Workload::Backlogged => {
                let $arrivals = $crate::workload::Returning;
                $body
            }
            $crate::workload::Workload::Mixed => {
                let $arrivals = $crate::workload::Script::new($classes);
                $body
            }
        }
    };
}
pub(crate) use with_arrivals;

impl Workload {
    /// How many packets circulate. Packet n starts as if it had just left flow n mod `flows`.
    pub fn population(self, flows: u32) -> u32 {
        match self {
            Self::Backlogged => POPULATION.max(4 * flows),
            Self::RoundRobin | Self::Mixed => POPULATION,
        }
    }

    /// A link with no classes yet, whose pool holds the population.
    pub fn link(self, algorithm: Kind, flows: u32) -> Result<Tree, Error> {
        let mut tree = Tree::new(Rate::from_bits_per_second(LINK_BITS)?);
        tree.algorithm = algorithm;
        tree.limits.packets = tree.limits.packets.max(self.population(flows));
        if self == Self::Mixed {
            // Its packets are nine times as long, and the link must still not be the limit.
            tree.rate = Rate::from_bits_per_second(10 * LINK_BITS)?;
        }
        Ok(tree)
    }

    /// The class of the flow with this number.
    pub fn class(self, flow: u32) -> Result<Class, Error> {
        let mixed = fastrand::Rng::with_seed(flow.into()).u32(1..=10);
        let weight = Weight::new(if self == Self::Mixed { mixed } else { 1 })?;
        Ok(Class {
            weight,
            ..Class::default()
        })
    }

    /// A link that `flows` classes share by weight.
    pub fn flat(self, algorithm: Kind, flows: u32) -> Result<Tree, Error> {
        let mut tree = self.link(algorithm, flows)?;
        tree.classes = (0..flows)
            .map(|flow| self.class(flow))
            .collect::<Result<_, _>>()?;
        Ok(tree)
    }
}

#[inline]
fn small() -> u32 {
    Overhead::ETHERNET.charge(64)
}

pub struct RoundRobin {
    classes: Range<u32>,
    next: u32,
}

impl RoundRobin {
    pub fn new(classes: Range<u32>) -> Self {
        Self {
            next: classes.start,
            classes,
        }
    }
}

impl Arrivals for RoundRobin {
    #[inline]
    fn next(&mut self, _last: ClassId) -> (ClassId, u32) {
        let class = self.next;
        self.next = if class + 1 == self.classes.end {
            self.classes.start
        } else {
            class + 1
        };
        (ClassId(class), small())
    }
}

pub struct Returning;

impl Arrivals for Returning {
    #[inline]
    fn next(&mut self, last: ClassId) -> (ClassId, u32) {
        (last, small())
    }
}

/// Random arrivals, drawn beforehand so that drawing them is not timed.
pub struct Script {
    arrivals: Vec<(ClassId, u32)>,
    next: usize,
}

impl Script {
    pub fn new(classes: Range<u32>) -> Self {
        let mut rng = fastrand::Rng::with_seed(7);
        let count = SCRIPT.max(2 * classes.len());
        let draw = |_| {
            (
                ClassId(rng.u32(classes.clone())),
                Overhead::ETHERNET.charge(rng.u32(60..=1514)),
            )
        };
        Self {
            arrivals: (0..count).map(draw).collect(),
            next: 0,
        }
    }
}

impl Arrivals for Script {
    #[inline]
    fn next(&mut self, _last: ClassId) -> (ClassId, u32) {
        self.next = self.next.checked_sub(1).unwrap_or(self.arrivals.len() - 1);
        self.arrivals[self.next]
    }
}

//! One pass over a capture, real or modelled, and the paper's search for the scaled throughput.

use serde::Serialize;

use crate::Error;

/// The paper's limit on packets in the system.
pub const OUTSTANDING: usize = 4096;
/// The halvings by which the scaled throughput is found, to within 1.6% of the raw one.
const HALVINGS: usize = 6;

/// How packets reach the workers.
#[derive(Clone, Copy, PartialEq)]
pub enum Feed {
    /// All are queued before the workers start.
    Queued,
    /// As fast as there is room among the packets outstanding.
    Raw,
    /// At this many times the capture's own speed.
    Scaled(f64),
}

/// What a pass found.
#[derive(Default)]
pub struct Outcome {
    /// From the start to the end of the last packet.
    pub nanos: u64,
    /// Too many packets were outstanding, and the pass ended there.
    pub dropped: bool,
    pub waits: Waits,
}

/// The nanoseconds from each packet's sending to the end of its processing.
#[derive(Default)]
pub struct Waits {
    small: Vec<u64>,
    large: Vec<u64>,
}

#[derive(Serialize)]
pub struct Latency {
    mean_us: Option<f64>,
    max_us: Option<f64>,
    small_mean_us: Option<f64>,
    small_p99_us: Option<f64>,
    small_max_us: Option<f64>,
}

impl Waits {
    /// Has room for `packets`, so that recording one never copies the rest.
    pub fn new(packets: usize) -> Self {
        Self {
            small: Vec::with_capacity(packets),
            large: Vec::with_capacity(packets),
        }
    }

    pub fn record(&mut self, is_small: bool, nanos: u64) {
        match is_small {
            true => self.small.push(nanos),
            false => self.large.push(nanos),
        }
    }

    pub fn join(mut self, other: Self) -> Self {
        self.small.extend(other.small);
        self.large.extend(other.large);
        self
    }

    pub fn latency(mut self) -> Latency {
        let micros = |nanos: &u64| *nanos as f64 / 1e3;
        let mean = |waits: &[u64]| {
            (!waits.is_empty()).then(|| micros(&waits.iter().sum()) / waits.len() as f64)
        };
        self.small.sort_unstable();
        self.large.extend(&self.small);
        let (small, all) = (self.small, self.large);
        Latency {
            mean_us: mean(&all),
            max_us: all.iter().max().map(micros),
            small_mean_us: mean(&small),
            small_p99_us: small.get(small.len() * 99 / 100).map(micros),
            small_max_us: small.last().map(micros),
        }
    }
}

/// The highest speed up to `raw` at which nothing is dropped, if one is found.
pub fn highest_speed(
    raw: f64,
    mut pass: impl FnMut(Feed) -> Result<Outcome, Error>,
) -> Result<Option<f64>, Error> {
    let (mut holds, mut drops) = (None, raw);
    for _ in 0..HALVINGS {
        let speed = drops.midpoint(holds.unwrap_or(0.0));
        match pass(Feed::Scaled(speed))?.dropped {
            true => drops = speed,
            false => holds = Some(speed),
        }
    }
    Ok(holds)
}

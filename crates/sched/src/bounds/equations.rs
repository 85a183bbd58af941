//! The lag of each algorithm on a link of its own.
//!
//! A `share` is a flow's weight over the sum of all weights. Lengths are in bytes: `largest` is
//! the longest packet of any flow, and `own_largest` that of this flow.

use crate::algorithm::AGGREGATE;
use crate::units::BYTE_NANOS;
use crate::{Nanos, Rate};

pub(crate) fn time(bytes: f64, bits_per_second: f64) -> Nanos {
    Nanos((bytes * BYTE_NANOS as f64 / bits_per_second).round() as u64)
}

pub(super) fn qfq_bytes(share: f64, own_largest: f64, largest: f64) -> f64 {
    6.0 * own_largest / share + largest - own_largest
}

pub(super) fn drr_bytes(share: f64, smallest_share: f64, flows: usize, largest: f64) -> f64 {
    (1.0 / smallest_share + 1.0 / share + flows as f64 - 1.0) * largest
}

pub(super) fn wf2q_plus_bytes(share: f64, own_largest: f64, largest: f64) -> f64 {
    own_largest / share + largest - own_largest
}

pub(super) fn qfq_plus_bytes(share: f64, flows: usize, largest: f64) -> f64 {
    8.0 * largest / share + 4.0 * (flows.min(AGGREGATE as usize) - 1) as f64 * largest
}

/// QFQ: 6 Lₖ / (φₖ B) + (L − Lₖ) / B, which is equation 2 of the PSPAT paper.
pub fn qfq(rate: Rate, share: f64, own_largest: u32, largest: u32) -> Nanos {
    time(
        qfq_bytes(share, own_largest.into(), largest.into()),
        rate.bits_per_second() as f64,
    )
}

/// DRR: (1 / φ_min + 1 / φₖ + N − 1) L / B, which is equation 3 of the PSPAT paper.
pub fn drr(rate: Rate, share: f64, smallest_share: f64, flows: usize, largest: u32) -> Nanos {
    time(
        drr_bytes(share, smallest_share, flows, largest.into()),
        rate.bits_per_second() as f64,
    )
}

/// WF2Q+: Lₖ / (φₖ B) + (L − Lₖ) / B.
pub fn wf2q_plus(rate: Rate, share: f64, own_largest: u32, largest: u32) -> Nanos {
    time(
        wf2q_plus_bytes(share, own_largest.into(), largest.into()),
        rate.bits_per_second() as f64,
    )
}

/// QFQ+: 8 L / (φₖ B) + 4 (M − 1) L / B, where M is the number of flows, up to 8.
pub fn qfq_plus(rate: Rate, share: f64, flows: usize, largest: u32) -> Nanos {
    time(
        qfq_plus_bytes(share, flows.max(1), largest.into()),
        rate.bits_per_second() as f64,
    )
}

/// An algorithm's lag behind an arbiter that scans every `scan`, and dispatchers that send every
/// `dispatch`: T-WFI + Δ_A + (2 + k) Δ_D, which is equation 1 of the PSPAT paper. k is the number
/// of largest packets that one scan releases, and at least 1.
pub fn pipeline(algorithm: Nanos, rate: Rate, largest: u32, scan: Nanos, dispatch: Nanos) -> Nanos {
    let block = scan
        .0
        .div_ceil(rate.time_for(largest.max(1).into()).0)
        .max(1);
    let dispatching = block.saturating_add(2).saturating_mul(dispatch.0);
    Nanos(
        algorithm
            .0
            .saturating_add(scan.0)
            .saturating_add(dispatching),
    )
}

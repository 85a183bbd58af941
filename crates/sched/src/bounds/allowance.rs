//! How far behind its minimum or maximum a backlogged class may fall and still catch up.
//!
//! A class waits for its turn at every level. Unless it may make that time up, it never reaches
//! its rate; and whatever it may make up, it may send in one burst. So the allowance is what the
//! algorithms above it can owe it, and no more.

use super::equations::time;
use crate::packet::FULL_FRAME;
use crate::tree::family;
use crate::{Kind, Nanos, Tree};

/// On a fast link the wait is for others' large frames, which this covers.
const LEAST: Nanos = Nanos(2_000_000);

/// For each class, in bytes.
pub(crate) fn allowances(tree: &Tree) -> Vec<u64> {
    let mut smallest = vec![u32::MAX; tree.classes.len() + 1];
    for class in &tree.classes {
        let weight = &mut smallest[family(class.parent)];
        *weight = class.weight.get().min(*weight);
    }
    let algorithms = tree.algorithms();
    let mut bytes: Vec<u64> = Vec::with_capacity(tree.classes.len());
    for class in &tree.classes {
        let above = class
            .parent
            .map(|id| (algorithms[id.index()], bytes[id.index()]));
        let (kind, inherited) = above.unwrap_or((tree.algorithm, 0));
        let quantum = class.weight.get().div_ceil(smallest[family(class.parent)]);
        let frames = 8 + if matches!(kind, Kind::Drr) {
            2 * quantum
        } else {
            0
        };
        bytes.push(inherited + u64::from(frames) * u64::from(FULL_FRAME));
    }
    bytes
}

/// An allowance of `bytes` as time at a rate.
pub(crate) fn allowance_time(bytes: u64, bits_per_second: u64) -> Nanos {
    time(bytes as f64, bits_per_second as f64).max(LEAST)
}

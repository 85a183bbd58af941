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
    let (algorithms, bypasses) = (tree.algorithms(), tree.bypasses());
    let contests = tree.delegated_contests();
    // For each family: what its members are owed from above, and the family that lends to them
    // from furthest up.
    let mut above = vec![(0, 0)];
    let mut bytes = Vec::with_capacity(tree.classes.len());
    for (id, class) in tree.ids().zip(&tree.classes) {
        let (own, weight) = (family(class.parent), u64::from(class.weight.get()));
        let (inherited, lender) = above[own];
        let quantum = match contests.get(lender) {
            Some(top) if class.delegates => {
                let bands = top.iter().zip(contests[family(Some(id))]);
                let quanta = bands.map(|(top, below)| below.weights.div_ceil(top.smallest.max(1)));
                quanta.max().unwrap_or(0)
            }
            Some(top) => weight.div_ceil(top[class.precedence()].smallest),
            None if matches!(algorithms[own], Kind::Drr) => weight.div_ceil(smallest[own].into()),
            None => 0,
        };
        let waited = inherited + u64::from(8 * FULL_FRAME + bypasses[own]);
        bytes.push(waited + 2 * quantum * u64::from(FULL_FRAME));
        above.push(match class.delegates {
            true => (waited, lender),
            false => (bytes[id.index()], family(Some(id))),
        });
    }
    bytes
}

/// An allowance of `bytes` as time at a rate.
pub(crate) fn allowance_time(bytes: u64, bits_per_second: u64) -> Nanos {
    time(bytes as f64, bits_per_second as f64).max(LEAST)
}

//! Priorities and weights, from tc's `prio` and `quantum`.
//!
//! HTB lends to leaves, however deep. An inner class that stands for one leaf takes that leaf's
//! priority and quantum, and one that stands for more lets its children borrow in its place.

use std::collections::{HashMap, HashSet};

use fairwire_sched::Weight;

use crate::import::plan::Class;

const LAST_PRIORITY: u8 = fairwire_sched::Class::LAST_PRIORITY;

/// What a class asks of those above it. One whose `ceil` is its `rate` never `borrows`.
#[derive(Clone, Copy)]
pub(super) enum Claim {
    Nothing,
    Leaf {
        priority: u8,
        quantum: u64,
        borrows: bool,
    },
    Inner {
        borrows: bool,
    },
}

/// The leaves that borrow through a class.
#[derive(Clone, Copy, Default)]
struct Borrowers {
    count: usize,
    /// Those of one of them.
    priority: u8,
    quantum: u64,
}

impl Borrowers {
    fn add(&mut self, other: Self) {
        if other.count > 0 {
            let count = self.count + other.count;
            *self = Self { count, ..other };
        }
    }
}

/// Those that borrow from one lender at one priority.
#[derive(Clone, Copy, Default)]
struct Band {
    count: usize,
    /// Their quanta's common divisor, and the greatest.
    unit: u64,
    largest: u64,
}

/// Each class comes after its parent, and has the claim of the same index.
pub(super) fn weigh(classes: &mut [&mut Class], claims: &[Claim]) {
    let mut through = vec![Borrowers::default(); classes.len()];
    let mut below = through.clone();
    for (index, &claim) in claims.iter().enumerate().rev() {
        through[index] = match claim {
            Claim::Leaf {
                priority,
                quantum,
                borrows: true,
            } => Borrowers {
                count: 1,
                priority,
                quantum,
            },
            Claim::Inner { borrows: true } => below[index],
            _ => Borrowers::default(),
        };
        if let Some(parent) = classes[index].parent {
            below[parent].add(through[index]);
        }
    }

    // For each class, the highest one that lends to its children directly.
    let mut lenders = Vec::from_iter(0..classes.len());
    let mut bands: HashMap<usize, [Band; 8]> = HashMap::new();
    let (mut members, mut bystanders, mut delegated) = (Vec::new(), Vec::new(), HashSet::new());
    for (index, own) in through.into_iter().enumerate() {
        let Some(lender) = classes[index].parent.map(|parent| lenders[parent]) else {
            continue;
        };
        if own.count == 0 {
            bystanders.push((index, lender));
        } else if own.count == 1 {
            let band = &mut bands.entry(lender).or_default()[usize::from(own.priority)];
            band.count += 1;
            band.unit = greatest_common_divisor(band.unit, own.quantum);
            band.largest = band.largest.max(own.quantum);
            members.push((index, lender, own));
        } else if below[lender].count > own.count {
            (classes[index].delegates, lenders[index]) = (true, lender);
            delegated.insert(lender);
        }
    }
    for (index, lender, own) in members {
        let bands = &bands[&lender];
        let band = bands[usize::from(own.priority)];
        let unit = band
            .unit
            .max(band.largest.div_ceil(Weight::MAX.get().into()));
        let is_mixed = bands.iter().filter(|band| band.count > 0).count() > 1;
        classes[index].priority = is_mixed.then_some(own.priority);
        classes[index].weight = (band.count > 1).then_some((own.quantum / unit.max(1)) as u32);
    }
    // DRR gives its smallest weight a full frame, so a weight of 1 would stretch the others' turns.
    for (index, lender) in bystanders {
        classes[index].priority = delegated.contains(&lender).then_some(LAST_PRIORITY);
    }
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}

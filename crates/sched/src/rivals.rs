//! Who competes with whom, and in which order a family's bands are served.

use std::collections::HashMap;

use crate::tree::family;
use crate::{Class, ClassId, Tree};

/// Express classes go first, then minimums, then each priority.
pub(crate) const MINIMUMS: usize = 1;
/// A class that delegates borrows nothing for itself, so its own seat comes after all others.
const LAST: usize = MINIMUMS + 2 + Class::LAST_PRIORITY as usize;
pub(crate) const PRECEDENCES: usize = LAST + 1;

impl Class {
    /// The band of its family in which it borrows.
    pub(crate) fn precedence(&self) -> usize {
        match self {
            Self {
                delegates: true, ..
            } => LAST,
            Self { express: true, .. } => 0,
            _ => MINIMUMS + 1 + usize::from(self.priority),
        }
    }
}

/// Those that share one band.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rivals {
    pub count: usize,
    pub weights: u64,
    pub smallest: u64,
}

impl Rivals {
    pub fn add(&mut self, weight: u64) {
        self.merge(Self {
            count: 1,
            weights: weight,
            smallest: weight,
        });
    }

    fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count += other.count;
            self.weights += other.weights;
            self.smallest = self.smallest.min(other.smallest);
        }
    }
}

/// For some families, by their numbers, the rivals of each precedence. A class that delegates
/// counts as the rivals below it.
pub(crate) type Contests = HashMap<usize, [Rivals; PRECEDENCES]>;

impl Tree {
    /// The contests of every family.
    pub(crate) fn contests(&self) -> Contests {
        self.count_rivals(self.classes.iter().map(|class| family(class.parent)))
    }

    /// Those of the families just above and just below a class that delegates.
    pub(crate) fn delegated_contests(&self) -> Contests {
        let delegating = (self.ids().zip(&self.classes)).filter(|(_, class)| class.delegates);
        self.count_rivals(delegating.flat_map(|(id, class)| [class.parent, Some(id)].map(family)))
    }

    fn count_rivals(&self, families: impl Iterator<Item = usize>) -> Contests {
        let mut contests = Contests::new();
        for family in families {
            contests.entry(family).or_default();
        }
        for (id, class) in self.ids().zip(&self.classes).rev() {
            let below = class.delegates.then(|| contests[&family(Some(id))]);
            let Some(bands) = contests.get_mut(&family(class.parent)) else {
                continue;
            };
            match below {
                Some(below) => (bands.iter_mut().zip(below)).for_each(|(own, it)| own.merge(it)),
                None => bands[class.precedence()].add(class.weight.get().into()),
            }
        }
        contests
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = ClassId> + DoubleEndedIterator {
        (0..self.classes.len() as u32).map(ClassId)
    }
}

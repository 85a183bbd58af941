//! Who competes with whom, and in which order a family's bands are served.

use std::ops::{Index, IndexMut};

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

/// A value for each precedence of some families, by the family's number.
#[derive(Default)]
pub(crate) struct Bands<T> {
    places: Vec<Option<u32>>,
    values: Vec<[T; PRECEDENCES]>,
}

impl<T: Copy + Default> Bands<T> {
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn get(&self, family: usize) -> Option<&[T; PRECEDENCES]> {
        Some(&self.values[(*self.places.get(family)?)? as usize])
    }
}

impl<T: Copy + Default> Index<usize> for Bands<T> {
    type Output = [T; PRECEDENCES];

    fn index(&self, family: usize) -> &Self::Output {
        self.get(family).expect("the family was added")
    }
}

/// Adds the family if it is new.
impl<T: Copy + Default> IndexMut<usize> for Bands<T> {
    fn index_mut(&mut self, family: usize) -> &mut Self::Output {
        self.places.resize(self.places.len().max(family + 1), None);
        let place = self.places[family].get_or_insert_with(|| {
            self.values.push(Default::default());
            self.values.len() as u32 - 1
        });
        &mut self.values[*place as usize]
    }
}

/// A class that delegates counts as the rivals below it.
pub(crate) type Contests = Bands<Rivals>;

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
        let mut contests = Contests::default();
        families.for_each(|family| contests[family] = Default::default());
        for (id, class) in self.ids().zip(&self.classes).rev() {
            if contests.get(family(class.parent)).is_none() {
                continue;
            }
            let below = class.delegates.then(|| contests[family(Some(id))]);
            let bands = &mut contests[family(class.parent)];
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

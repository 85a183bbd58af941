//! The description of a link and its classes.

use std::collections::BTreeSet;

use crate::pace::Pace;
use crate::{ClassId, Error, Kind, Nanos, Rate, Weight};

/// The most classes in a tree.
pub const MAX_CLASSES: usize = (1 << 21) - 1;
/// How deep classes may nest. A class with children needs one more level for packets of its own.
pub const MAX_DEPTH: usize = 17;

/// How a class holds its packets.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Queue {
    /// In order of arrival.
    Fifo {
        /// A packet that finds this many ahead of it is dropped.
        limit: u32,
    },
    /// A queue for each flow, sparse flows first, each under CoDel (RFC 8289 and 8290).
    FlowCodel,
}

impl Default for Queue {
    fn default() -> Self {
        Self::Fifo { limit: u32::MAX }
    }
}

/// One class of a [`Tree`].
#[derive(Clone, Copy, Debug)]
pub struct Class {
    /// The class that it shares, or `None` for the link.
    pub parent: Option<ClassId>,
    /// Its share of what minimums leave, among siblings of its priority.
    pub weight: Weight,
    /// What it is served before anything is lent.
    pub min: Option<Rate>,
    /// What it never exceeds.
    pub max: Option<Rate>,
    /// The bytes that it saves up while idle, to be served first with, beyond `min`.
    pub min_burst: u32,
    /// The same, to send beyond `max`.
    pub max_burst: u32,
    /// Its turn to borrow, from 0 (first) to [`LAST_PRIORITY`](Self::LAST_PRIORITY).
    pub priority: u8,
    /// Whether it goes ahead even of its siblings' minimums. Give such a class a small `max`, or
    /// keep it to [`Tree::express_cap`].
    pub express: bool,
    /// Whether its children borrow in its place, each with its own priority and weight, as the
    /// leaves of HTB do. It then has neither. DRR orders its children, and its siblings too.
    pub delegates: bool,
    /// What orders its children, or `None` for the same as its parent.
    pub algorithm: Option<Kind>,
    /// How it holds packets, if it has no children.
    pub queue: Queue,
}

impl Class {
    /// The priority that borrows last.
    pub const LAST_PRIORITY: u8 = 7;
    /// The priority of a class that names none.
    pub const DEFAULT_PRIORITY: u8 = 4;
}

impl Default for Class {
    fn default() -> Self {
        Self {
            parent: None,
            weight: Weight::ONE,
            min: None,
            max: None,
            min_burst: 0,
            max_burst: 0,
            priority: Self::DEFAULT_PRIORITY,
            express: false,
            delegates: false,
            algorithm: None,
            queue: Queue::default(),
        }
    }
}

/// The size of the pool that all classes share.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Limits {
    /// The most packets queued.
    pub packets: u32,
    /// The most charged bytes queued.
    pub bytes: u64,
}

impl Limits {
    /// The largest pool.
    pub const MAX_PACKETS: u32 = 1 << 23;
    /// The most bytes that a pool holds, whatever its limit: 256 GiB.
    pub const MAX_BYTES: u64 = (1 << 38) - 1;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            packets: 1 << 18,
            bytes: Self::MAX_BYTES,
        }
    }
}

/// A class's minimum in bits a second, once the tree around it is taken into account.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Minimum {
    /// Its own or the sum of its children's, whichever is more, up to its maximum.
    pub wanted: u64,
    /// Less than `wanted` where siblings want more than their parent is granted.
    pub granted: u64,
}

/// A link and the classes that share it.
#[derive(Clone, Debug)]
pub struct Tree {
    /// The link's rate.
    pub rate: Rate,
    /// What orders the classes at the top, and below them unless one names another.
    pub algorithm: Kind,
    /// The size of the pool.
    pub limits: Limits,
    /// How much of the link's time a late caller makes up, in one burst. It is 4 ms at first, and
    /// must be longer than the caller ever means to stay away.
    pub catch_up: Nanos,
    /// The rate, and the burst in bytes, of a [`Policer`](crate::Policer) that the caller keeps in
    /// front of the express classes. Unlike a `max` it delays nothing. Only bounds read it.
    pub express_cap: Option<(Rate, u32)>,
    /// Every class, each after its parent.
    pub classes: Vec<Class>,
}

impl Tree {
    /// A link with no classes yet.
    pub fn new(rate: Rate) -> Self {
        Self {
            rate,
            algorithm: Kind::default(),
            limits: Limits::default(),
            catch_up: Nanos(4_000_000),
            express_cap: None,
            classes: Vec::new(),
        }
    }

    /// Appends a class.
    pub fn add(&mut self, class: Class) -> ClassId {
        self.classes.push(class);
        ClassId(self.classes.len() as u32 - 1)
    }

    /// Finds the first reason that a scheduler could not run this tree. The other methods panic
    /// on a tree with a class before its parent.
    pub fn validate(&self) -> Result<(), Error> {
        if !(1..=Limits::MAX_PACKETS).contains(&self.limits.packets) || self.limits.bytes == 0 {
            return Err(Error::Limits);
        }
        if self.classes.len() > MAX_CLASSES {
            return Err(Error::TooManyClasses);
        }
        let mut depths: Vec<u8> = Vec::with_capacity(self.classes.len());
        let mut childless = BTreeSet::new();
        for (id, class) in self.ids().zip(&self.classes) {
            let above = match class.parent {
                Some(parent) => *depths.get(parent.index()).ok_or(Error::Parent(id))?,
                None => 0,
            };
            if usize::from(above) == MAX_DEPTH {
                return Err(Error::TooDeep(id));
            }
            if class.priority > Class::LAST_PRIORITY {
                return Err(Error::Priority(id));
            }
            if class.queue == (Queue::Fifo { limit: 0 }) {
                return Err(Error::NoRoom(id));
            }
            depths.push(above + 1);
            childless.extend(class.delegates.then_some(id));
            class.parent.map(|parent| childless.remove(&parent));
        }
        childless
            .first()
            .map_or(Ok(()), |&id| Err(Error::Childless(id)))
    }

    /// Each class's minimum.
    pub fn minimums(&self) -> Vec<Minimum> {
        let mut minimums = vec![Minimum::default(); self.classes.len()];
        let mut below = vec![0_u128; self.classes.len() + 1];
        for (index, class) in self.classes.iter().enumerate().rev() {
            let own = class.min.map_or(0, Rate::bits_per_second);
            let most = class.max.unwrap_or(Rate::MAX).bits_per_second();
            minimums[index].wanted =
                below[index + 1].clamp(own.min(most).into(), most.into()) as u64;
            below[family(class.parent)] += u128::from(minimums[index].wanted);
        }
        for (index, class) in self.classes.iter().enumerate() {
            let link = self.rate.bits_per_second();
            let room = u128::from(class.parent.map_or(link, |id| minimums[id.index()].granted));
            let asked = below[family(class.parent)].max(room).max(1);
            let granted = (u128::from(minimums[index].wanted) * room / asked) as u64;
            minimums[index].granted = if granted < Pace::SLOWEST { 0 } else { granted };
        }
        minimums
    }

    /// For each class, the tightest maximum from it up to the link.
    pub fn ceilings(&self) -> Vec<Rate> {
        self.inherit(self.rate, |class, above| {
            class.max.map_or(above, |max| max.min(above))
        })
    }

    /// For each family, the algorithm that orders it.
    pub(crate) fn algorithms(&self) -> Vec<Kind> {
        let mut kinds = self.inherit(self.algorithm, |class, above| {
            class.algorithm.unwrap_or(above)
        });
        kinds.insert(0, self.algorithm);
        for (id, class) in self.ids().zip(&self.classes) {
            if class.delegates {
                kinds[family(class.parent)] = Kind::Drr;
                kinds[family(Some(id))] = Kind::Drr;
            }
        }
        kinds
    }

    /// Whether weights alone decide, among FIFOs directly on the link.
    pub(crate) fn is_flat(&self) -> bool {
        self.classes.iter().all(|class| {
            class.parent.is_none()
                && class.min.is_none()
                && class.max.is_none()
                && class.priority == Class::DEFAULT_PRIORITY
                && !class.express
                && class.queue != Queue::FlowCodel
        })
    }

    /// Computes a value for each class from its parent's.
    fn inherit<T: Copy>(&self, link: T, step: impl Fn(&Class, T) -> T) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(self.classes.len());
        for class in &self.classes {
            values.push(step(
                class,
                class.parent.map_or(link, |id| values[id.index()]),
            ));
        }
        values
    }
}

/// Numbers the sets of siblings: 0 under the link, and a class's index plus 1 under that class.
pub(crate) fn family(parent: Option<ClassId>) -> usize {
    parent.map_or(0, |id| id.index() + 1)
}

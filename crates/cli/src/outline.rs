//! What the tables that list classes share: the tree's shape, and values that go both ways.

use std::fmt::{self, Display};

use fairwire_config::{Config, Direction};
use fairwire_sched::ClassId;
use serde::Serialize;

/// A class's place in the tree.
#[derive(Clone, Copy, Serialize)]
pub struct Entry<'a> {
    #[serde(skip)]
    pub id: ClassId,
    pub class: &'a str,
    pub parent: Option<&'a str>,
    #[serde(skip)]
    pub depth: usize,
}

/// Every class, each followed by those below it.
pub fn entries(config: &Config) -> impl Iterator<Item = Entry<'_>> + Clone {
    let classes = &config.policy(Direction::Down).tree.classes;
    let parent = |id: &ClassId| classes[id.index()].parent;
    (0..classes.len() as u32).map(ClassId).map(move |id| Entry {
        id,
        class: config.names.get(id),
        parent: parent(&id).map(|parent| config.names.get(parent)),
        depth: std::iter::successors(parent(&id), parent).count(),
    })
}

/// A value for each direction.
#[derive(Clone, Copy, Serialize)]
pub struct BothWays<T> {
    pub down: T,
    pub up: T,
}

impl<T: PartialEq> BothWays<T> {
    pub fn new(value: impl FnMut(Direction) -> T) -> Self {
        let [down, up] = Direction::BOTH.map(value);
        Self { down, up }
    }

    /// One text if the two are the same, and else `down / up`.
    pub fn show<D: Display>(&self, text: impl Fn(&T) -> D) -> impl Display {
        fmt::from_fn(move |f| match self.down == self.up {
            true => text(&self.down).fmt(f),
            false => write!(f, "{} / {}", text(&self.down), text(&self.up)),
        })
    }
}

/// The direction that was asked for, or else both.
pub fn directions(only: Option<Direction>) -> impl Iterator<Item = Direction> {
    (Direction::BOTH.into_iter()).filter(move |&way| only.is_none_or(|only| only == way))
}

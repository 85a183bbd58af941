//! What the tables that list classes share: the tree's shape, and values that go both ways.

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
    depth: usize,
}

impl Entry<'_> {
    /// The name, set in by the class's depth.
    pub fn indented(&self) -> String {
        "  ".repeat(self.depth) + self.class
    }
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
    pub fn show(&self, text: impl Fn(&T) -> String) -> String {
        if self.down == self.up {
            return text(&self.down);
        }
        text(&self.down) + " / " + &text(&self.up)
    }
}

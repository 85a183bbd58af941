//! Which classes of two configurations are the same: those of one name.

use std::collections::HashMap;

use fairwire_arbiter::Heirs;
use fairwire_config::{Config, Direction, Names};
use fairwire_sched::ClassId;

use super::{Counters, Ledger, delays};

/// How the classes of a new configuration descend from those of an old one.
pub struct Lineage<'a> {
    /// The configuration that goes.
    pub old: &'a Config,
    /// The configuration that follows.
    pub new: &'a Config,
    /// For each old class, the new one of its name.
    namesakes: Vec<Option<ClassId>>,
    /// A client stays with the class that it named, or else goes where unmatched traffic does.
    pub(super) heirs: Heirs,
}

impl<'a> Lineage<'a> {
    /// Matches the names.
    pub fn new(old: &'a Config, new: &'a Config) -> Self {
        let ids: HashMap<&str, ClassId> = new.names.iter().zip((0..).map(ClassId)).collect();
        let namesakes = old.names.iter().map(|name| ids.get(name).copied());

        // A parent's name stands for its own leaf.
        let (are_leaves, own) = (new.policy(Direction::Down).are_leaves(), Names::DEFAULT);
        let leaf = |name: &str| {
            let class = ids.get(name).filter(|class| are_leaves[class.index()]);
            class
                .or_else(|| ids.get(&*format!("{name}/{own}")))
                .copied()
        };
        let otherwise = leaf(own).expect("every configuration has a default leaf");
        let heir = |name: &str| {
            let parent = || leaf(name.strip_suffix(own)?.strip_suffix('/')?);
            leaf(name).or_else(parent).unwrap_or(otherwise)
        };
        Self {
            heirs: Heirs {
                by_class: old.names.iter().map(heir).collect(),
                otherwise,
            },
            old,
            new,
            namesakes: namesakes.collect(),
        }
    }

    /// Each class that lasts, by its old id and its new.
    pub(crate) fn survivors(&self) -> impl Iterator<Item = (ClassId, ClassId)> {
        let pairs = (0..).map(ClassId).zip(&self.namesakes);
        pairs.filter_map(|(old, new)| Some((old, (*new)?)))
    }

    pub(super) fn copy_delays(&self, from: &Ledger, to: &Ledger) {
        for (old, new) in self.survivors() {
            delays::copy(&from.delays()[old.index()], &to.delays()[new.index()]);
        }
    }

    /// What to add to each entry of the new ledger, so that the counts of every class that lasts,
    /// and the link's, go on from where `old` ended, whatever became of their children.
    pub(super) fn credits(&self, old: &Ledger) -> Vec<(ClassId, Counters)> {
        let (old_parents, new_parents) = (parents(self.old), parents(self.new));
        let mut totals = Vec::from_iter((0..=old.link().0).map(|class| old.get(ClassId(class))));
        for (class, &parent) in old_parents.iter().enumerate().rev() {
            let total = totals[class];
            totals[parent] += total;
        }

        let ids = (0..=new_parents.len() as u32).map(ClassId);
        let mut credits = Vec::from_iter(ids.map(|class| (class, Counters::default())));
        credits[new_parents.len()].1 = totals[old_parents.len()];
        for (old, new) in self.survivors() {
            credits[new.index()].1 += totals[old.index()];
            credits[new_parents[new.index()]].1 -= totals[old.index()];
        }
        credits.retain(|(_, credit)| *credit != Counters::default());
        credits
    }
}

/// The ledger's entry for each class's parent.
fn parents(config: &Config) -> Vec<usize> {
    let classes = &config.policy(Direction::Down).tree.classes;
    let parents = classes.iter().map(|class| class.parent);
    Vec::from_iter(parents.map(|parent| parent.map_or(classes.len(), ClassId::index)))
}

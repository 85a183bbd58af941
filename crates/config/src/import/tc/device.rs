//! The qdiscs, classes and filters of one interface, as the kernel would hold them.

use std::collections::{BTreeSet, HashMap};

use fairwire_sched::Overhead;

use super::arguments::Handle;
use super::chain::{Chain, Tables};
use crate::import::plan::Queue;

pub(super) struct Device {
    pub name: String,
    pub root: Option<usize>,
    /// Deleted ones stay, but nothing refers to them.
    pub qdiscs: Vec<Qdisc>,
    pub classes: Vec<Class>,
    by_major: HashMap<u16, usize>,
    pub overhead: Option<Overhead>,
    /// They take effect only if something is added afterwards. Otherwise they are clean-up.
    pub deletions: Vec<Deletion>,
}

pub(super) struct Qdisc {
    pub at: u32,
    /// Zero if the script gave it no handle and nothing can lie below it.
    pub major: u16,
    pub discipline: Discipline,
    /// How many classes lie above it.
    pub depth: usize,
    /// The classes without a parent.
    pub tops: BTreeSet<usize>,
    pub by_minor: HashMap<u16, usize>,
    pub chain: Chain,
    pub tables: Tables,
}

#[derive(Clone, Copy)]
pub(super) enum Discipline {
    Htb { default: u16, r2q: u32 },
    Drr,
    Qfq,
    Prio { bands: u16, map: [u16; 16] },
    Tbf { rate: u64, burst: u32, queue: Queue },
    Leaf(Queue),
}

#[derive(Default)]
pub(super) struct Class {
    pub at: u32,
    pub minor: u16,
    pub parent: Option<usize>,
    pub depth: usize,
    pub children: BTreeSet<usize>,
    pub qdisc: Option<usize>,
    pub chain: Chain,
    pub service: Service,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Service {
    /// HTB's, in bits a second.
    pub rate: u64,
    pub ceil: u64,
    /// In bytes, beyond each of them.
    pub bursts: [u32; 2],
    pub priority: u8,
    /// Or QFQ's weight.
    pub quantum: u64,
}

pub(super) enum Deletion {
    /// That below a class, or the root.
    Qdisc(Option<Handle>),
    Class(Handle),
    Filters {
        parent: Option<Handle>,
        priority: Option<u16>,
        handle: Option<String>,
    },
}

impl Device {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            root: None,
            qdiscs: Vec::new(),
            classes: Vec::new(),
            by_major: HashMap::new(),
            overhead: None,
            deletions: Vec::new(),
        }
    }

    /// Zero stands for the root.
    pub fn find_qdisc(&self, major: u16) -> Option<usize> {
        if major == 0 {
            self.root
        } else {
            self.by_major.get(&major).copied()
        }
    }

    /// The class that a qdisc can be put below. TBF has only one, under any name.
    pub fn find_class(&self, handle: Handle) -> Option<usize> {
        let qdisc = &self.qdiscs[self.find_qdisc(handle.major)?];
        match qdisc.discipline {
            Discipline::Tbf { .. } => qdisc.tops.first().copied(),
            _ => qdisc.by_minor.get(&handle.minor).copied(),
        }
    }

    /// The filters of a qdisc or class, and the hash tables of that qdisc.
    pub fn find_chain(&mut self, parent: Option<Handle>) -> Option<(&mut Chain, &mut Tables)> {
        let Handle { major, minor } = parent.unwrap_or(Handle { major: 0, minor: 0 });
        let index = self.find_qdisc(major)?;
        let qdisc = &mut self.qdiscs[index];
        let chain = match (minor, qdisc.discipline) {
            (_, Discipline::Leaf(_) | Discipline::Tbf { .. }) => return None,
            (0, _) => &mut qdisc.chain,
            (_, Discipline::Htb { .. }) => &mut self.classes[*qdisc.by_minor.get(&minor)?].chain,
            _ => return None,
        };
        Some((chain, &mut qdisc.tables))
    }

    /// Puts a qdisc below a class, or at the root, in place of what was there.
    pub fn graft(&mut self, class: Option<usize>, qdisc: Option<Qdisc>) {
        let new = qdisc.is_some().then_some(self.qdiscs.len());
        let slot = class.map_or(&mut self.root, |class| &mut self.classes[class].qdisc);
        if let Some(old) = std::mem::replace(slot, new) {
            self.by_major.remove(&self.qdiscs[old].major);
            for (_, class) in std::mem::take(&mut self.qdiscs[old].by_minor) {
                self.graft(Some(class), None);
            }
        }
        if class.is_none() {
            self.overhead = None;
        }
        if let Some(qdisc) = qdisc {
            self.by_major.insert(qdisc.major, self.qdiscs.len());
            self.qdiscs.push(qdisc);
        }
    }

    pub fn add_class(&mut self, qdisc: usize, mut class: Class) {
        let (index, qdisc) = (self.classes.len(), &mut self.qdiscs[qdisc]);
        let parent = class.parent;
        class.depth = 1 + parent.map_or(qdisc.depth, |parent| self.classes[parent].depth);
        qdisc.by_minor.insert(class.minor, index);
        parent
            .map_or(&mut qdisc.tops, |parent| &mut self.classes[parent].children)
            .insert(index);
        self.classes.push(class);
        // A leaf that gets a child loses its queue.
        if parent.is_some() {
            self.graft(parent, None);
        }
    }

    pub fn apply_deletions(&mut self) {
        for deletion in std::mem::take(&mut self.deletions) {
            self.delete(deletion);
        }
    }

    fn delete(&mut self, deletion: Deletion) -> Option<()> {
        match deletion {
            Deletion::Qdisc(None) => self.graft(None, None),
            Deletion::Qdisc(Some(parent)) => self.graft(Some(self.find_class(parent)?), None),
            Deletion::Class(handle) => {
                let qdisc = self.find_qdisc(handle.major)?;
                let index = self.find_class(handle)?;
                let is_fixed = matches!(
                    self.qdiscs[qdisc].discipline,
                    Discipline::Prio { .. } | Discipline::Tbf { .. }
                );
                (!is_fixed && self.classes[index].children.is_empty()).then_some(())?;
                self.graft(Some(index), None);
                let qdisc = &mut self.qdiscs[qdisc];
                qdisc.by_minor.remove(&handle.minor);
                match self.classes[index].parent {
                    Some(parent) => self.classes[parent].children.remove(&index),
                    None => qdisc.tops.remove(&index),
                };
            }
            Deletion::Filters {
                parent,
                priority,
                handle,
            } => {
                let (chain, tables) = self.find_chain(parent)?;
                chain.delete(tables, priority, handle.as_deref());
            }
        }
        Some(())
    }
}

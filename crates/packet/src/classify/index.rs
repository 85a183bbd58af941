//! The compiled rules, and the search through them.
//!
//! A node is a run of groups in falling order of rank. A group is one test, or a hash table of
//! tests of one shape. A test that holds leads to a leaf, to the next level of the class tree, or
//! to a node with the remaining tests of the rules that share it.

use super::Label;
use super::variant::{Rank, Shape};
use crate::flow::{GOLDEN, fold};
use crate::summary::{Summary, word};

/// Where a test that holds leads.
pub(super) enum Step {
    Leaf(u32),
    /// A rule has matched, and the rules of the classes below it compete in this node.
    Level(u32),
    /// More tests of the same level.
    Node(u32),
}

/// A [`Step`] in four bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Next(u32);

impl Next {
    const LEVEL: u32 = 1 << 30;
    const NODE: u32 = 2 << 30;

    pub fn new(step: Step) -> Self {
        let (kind, value) = match step {
            Step::Leaf(leaf) => (0, leaf),
            Step::Level(node) => (Self::LEVEL, node),
            Step::Node(node) => (Self::NODE, node),
        };
        assert!(value < Self::LEVEL, "a leaf or node is numbered past 2^30");
        Self(kind | value)
    }

    #[inline]
    pub fn step(self) -> Step {
        match self.0 {
            ..Self::LEVEL => Step::Leaf(self.0),
            Self::LEVEL..Self::NODE => Step::Level(self.0 - Self::LEVEL),
            Self::NODE.. => Step::Node(self.0 - Self::NODE),
        }
    }
}

/// The outcome of a test. Where it leads to a node, the rank is the best to be had there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Hit {
    pub rank: Rank,
    pub next: Next,
}

/// A place in a table. It is empty if its rank is [`Rank::NONE`].
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(16))]
pub(super) struct Slot {
    pub key: u64,
    pub hit: Hit,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Group {
    mask: u64,
    /// A table's lowest key. Most packets that it lacks are outside its span, and cost no probe.
    low: u64,
    span: u64,
    pub rank: Rank,
    /// A single test's [`Next`], or a table's first slot.
    target: u32,
    /// How many slots keys hash to. Zero for a single test.
    width: u32,
    /// The word to read, as it is and with the ends swapped.
    word: [u8; 2],
    pub needs: u8,
    pub last: bool,
}

impl Group {
    pub fn single(shape: Shape, low: u64, span: u64, hit: Hit) -> Self {
        let has_ends = usize::from(shape.word) < word::SHARED;
        Self {
            mask: shape.mask,
            low,
            span,
            rank: hit.rank,
            target: hit.next.0,
            width: 0,
            word: [shape.word, shape.word ^ u8::from(has_ends)],
            needs: shape.needs,
            last: false,
        }
    }

    /// The outcome of a single test.
    #[inline]
    pub fn hit(&self) -> Hit {
        Hit {
            rank: self.rank,
            next: Next(self.target),
        }
    }

    #[inline]
    pub fn is_table(&self) -> bool {
        self.width != 0
    }

    /// The first slot of a table to try for a key.
    #[inline]
    pub fn home(&self, key: u64) -> usize {
        let hash = fold(key ^ GOLDEN, GOLDEN).wrapping_mul(GOLDEN) >> 32;
        self.target as usize + ((hash * u64::from(self.width)) >> 32) as usize
    }
}

/// What is searched for: one packet, or every packet that some rule matches.
pub(super) trait Subject {
    /// The flags of the fields that are surely present.
    fn present(&self) -> u8;
    /// The least and the greatest value of the masked word.
    fn range(&self, word: usize, mask: u64) -> (u64, u64);
}

impl Subject for Summary {
    #[inline]
    fn present(&self) -> u8 {
        self.flags() as u8
    }

    #[inline]
    fn range(&self, word: usize, mask: u64) -> (u64, u64) {
        let value = self.words.get(word).map_or(0, |word| word & mask);
        (value, value)
    }
}

impl Subject for (&Summary, Label, u32) {
    #[inline]
    fn present(&self) -> u8 {
        self.0.present()
    }

    #[inline]
    fn range(&self, word: usize, mask: u64) -> (u64, u64) {
        let &(summary, label, mark) = self;
        let beyond = if word == word::MARK {
            mark.into()
        } else {
            label.0
        };
        let value = summary.words.get(word).unwrap_or(&beyond) & mask;
        (value, value)
    }
}

#[derive(Debug, Default)]
pub(super) struct Index {
    pub groups: Vec<Group>,
    slots: Vec<Slot>,
    pub root: u32,
    /// Each class that has a level below it, with that level's node, in falling order of class.
    pub levels: Vec<(u32, u32)>,
}

impl Index {
    /// Adds a table of `entries`, which are in order of key. It is half full, and probed linearly.
    pub fn add_table(&mut self, shape: Shape, entries: &[Slot]) -> Group {
        let (low, high) = (entries[0].key, entries[entries.len() - 1].key);
        let group = Group {
            rank: entries
                .iter()
                .fold(Rank::NONE, |best, entry| best.max(entry.hit.rank)),
            target: self.slots.len() as u32,
            width: 2 * entries.len() as u32,
            ..Group::single(shape, low, high - low, Hit::default())
        };
        // Probes do not wrap round: the table grows so that an empty slot always ends it.
        let end = self.slots.len() + group.width as usize + 1;
        self.slots.resize(end, Slot::default());
        for entry in entries {
            let mut at = group.home(entry.key);
            while self.slots[at].hit.rank != Rank::NONE {
                at += 1;
            }
            self.slots[at] = *entry;
            if at + 1 == self.slots.len() {
                self.slots.push(Slot::default());
            }
        }
        group
    }

    /// The node of the level below `class`, or below the root.
    pub fn level(&self, class: Option<u32>) -> u32 {
        class.map_or(self.root, |class| {
            self.levels[self.levels.partition_point(|&(other, _)| other > class)].1
        })
    }

    #[inline]
    pub fn view(&self, mirrored: bool) -> View<'_> {
        View {
            groups: &self.groups,
            slots: &self.slots,
            mirrored,
        }
    }
}

/// An index as one direction reads it.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub groups: &'a [Group],
    pub slots: &'a [Slot],
    mirrored: bool,
}

impl View<'_> {
    /// The best rule of the level at `node` that matches all of `subject`, or the level's fallback.
    #[inline(always)]
    pub fn best(&self, node: u32, subject: &impl Subject) -> Hit {
        self.improve(node, subject, Hit::default())
    }

    #[inline(always)]
    fn improve(&self, node: u32, subject: &impl Subject, mut best: Hit) -> Hit {
        for group in &self.groups[node as usize..] {
            if group.rank <= best.rank {
                break;
            }
            if let (key, true) = self.test(group, subject) {
                let hit = match group.is_table() {
                    true => self.probe(group.home(key), key),
                    false => group.hit(),
                };
                best = self.follow(hit, subject, best);
            }
            if group.last {
                break;
            }
        }
        best
    }

    /// The better of `best` and what `hit` leads to at its level.
    #[inline(always)]
    pub fn follow(&self, hit: Hit, subject: &impl Subject, best: Hit) -> Hit {
        match hit.next.step() {
            _ if hit.rank <= best.rank => best,
            Step::Node(node) => self.improve_within(node, subject, best),
            _ => hit,
        }
    }

    /// The recursion, kept apart so that a level's own node is searched inline.
    #[inline(never)]
    fn improve_within(&self, node: u32, subject: &impl Subject, best: Hit) -> Hit {
        self.improve(node, subject, best)
    }

    /// The subject's value for the group, and whether it is within the group's span.
    #[inline(always)]
    pub fn test(&self, group: &Group, subject: &impl Subject) -> (u64, bool) {
        let word = group.word[usize::from(self.mirrored)];
        let (least, greatest) = subject.range(word.into(), group.mask);
        let within = |value: u64| value.wrapping_sub(group.low) <= group.span;
        let present = subject.present() & group.needs == group.needs;
        let one_key = least == greatest || !group.is_table();
        (least, present & within(least) & within(greatest) & one_key)
    }

    #[inline(always)]
    pub fn probe(&self, mut at: usize, key: u64) -> Hit {
        while self.slots[at].key != key && self.slots[at].hit.rank != Rank::NONE {
            at += 1;
        }
        self.slots[at].hit
    }
}

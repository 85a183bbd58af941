//! Builds the index of a ruleset.

use std::cmp::Reverse;

use super::index::{Group, Hit, Index, Next, Slot, Step};
use super::variant::{Rank, Stored, Test, Variant};
use super::{Direction, Ruleset};

/// Fewer tests of one shape than this are faster one by one than in a table.
const SMALLEST_TABLE: usize = 3;

/// The most tests and tables that a packet may have to try in turn, at one step.
pub const MAX_TESTS: usize = 2048;

/// More than [`MAX_TESTS`] rules compete, and differ in a way that no table can look up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Crowded {
    /// The index of the first rule past the limit.
    pub rule: usize,
}

/// The rules that compete with each other: those of the nearest classes with rules below `class`.
pub(super) struct Level<'a> {
    /// `None` at the root.
    pub class: Option<u32>,
    /// Indexes of rules, in order.
    pub rules: &'a [u32],
}

/// Sorts rules into their levels.
pub(super) struct Levels<'a> {
    ruleset: &'a Ruleset,
    /// For each class, its nearest ancestor with rules.
    pub above: Vec<Option<u32>>,
    order: Vec<u32>,
}

impl<'a> Levels<'a> {
    pub fn new(ruleset: &'a Ruleset) -> Self {
        let rules = &ruleset.rules;
        let mut has_rules = vec![false; ruleset.classes.len()];
        for rule in rules.indexes() {
            has_rules[rules.class(rule) as usize] = true;
        }
        let mut above: Vec<Option<u32>> = Vec::with_capacity(has_rules.len());
        for class in &ruleset.classes {
            above.push(class.parent.and_then(|parent| {
                let higher = above[parent as usize];
                has_rules[parent as usize].then_some(parent).or(higher)
            }));
        }
        let mut order: Vec<u32> = rules.indexes().collect();
        order.sort_by_key(|&rule| Reverse(above[rules.class(rule) as usize]));
        Self {
            ruleset,
            above,
            order,
        }
    }

    /// Every level that has rules, each before the one above it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Level<'_>> {
        let class = |rule: u32| self.above[self.ruleset.rules.class(rule) as usize];
        let runs = self.order.chunk_by(move |&a, &b| class(a) == class(b));
        runs.map(move |rules| Level {
            class: class(rules[0]),
            rules,
        })
    }
}

pub(super) fn index(ruleset: &Ruleset, direction: Direction) -> Result<Index, Crowded> {
    let leaf = |leaf| Next::new(Step::Leaf(leaf));
    let mut compiler = Compiler {
        ruleset,
        index: Index::default(),
        crowded: None,
        targets: ruleset
            .classes
            .iter()
            .map(|class| leaf(class.leaf))
            .collect(),
    };
    let levels = Levels::new(ruleset);
    let mut root: &[u32] = &[];
    for level in levels.iter() {
        let Some(class) = level.class else {
            root = level.rules;
            continue;
        };
        let node = compiler.level(level.rules, direction, compiler.targets[class as usize]);
        compiler.index.levels.push((class, node));
        compiler.targets[class as usize] = Next::new(Step::Level(node));
    }
    compiler.index.root = compiler.level(root, direction, leaf(ruleset.default));
    compiler.crowded.map_or(Ok(compiler.index), Err)
}

/// A variant of a rule, at one of its tests.
#[derive(Clone, Copy)]
struct Candidate {
    /// `Test::default()` once all its tests are behind it.
    test: Test,
    rank: Rank,
    variant: Variant,
}

struct Compiler<'a> {
    ruleset: &'a Ruleset,
    index: Index,
    crowded: Option<Crowded>,
    /// Where a packet goes on from each class.
    targets: Vec<Next>,
}

impl<'a> Compiler<'a> {
    fn level(&mut self, rules: &[u32], direction: Direction, fallback: Next) -> u32 {
        let mut candidates = Vec::new();
        for &index in rules {
            let rule = self.ruleset.rules.get(index);
            candidates.extend(rule.variants().map(|variant| Candidate {
                test: rule.test(variant, 0).unwrap_or_default(),
                rank: rule.rank(variant, direction),
                variant,
            }));
        }
        let mut groups = self.groups(&mut candidates, 0);
        let fallback = Hit {
            rank: Rank::FALLBACK,
            next: fallback,
        };
        groups.push(Group::single(Default::default(), 0, 0, fallback));
        self.node(groups)
    }

    /// Where candidates that share their first `depth` tests lead.
    fn outcome(&mut self, candidates: &mut [Candidate], depth: usize) -> Hit {
        for candidate in &mut *candidates {
            let test = self.rule(candidate.rank).test(candidate.variant, depth);
            candidate.test = test.unwrap_or_default();
        }
        let best = candidates.iter().fold(candidates[0], |best, other| {
            std::cmp::max_by_key(best, *other, |candidate| candidate.rank)
        });
        let next = if best.test == Test::default() {
            self.targets[self.rule(best.rank).head.class as usize]
        } else {
            let groups = self.groups(candidates, depth);
            Next::new(Step::Node(self.node(groups)))
        };
        Hit {
            rank: best.rank,
            next,
        }
    }

    fn groups(&mut self, candidates: &mut [Candidate], depth: usize) -> Vec<Group> {
        candidates.sort_unstable_by_key(|candidate| candidate.test);
        let mut groups = Vec::new();
        let kind = |candidate: &Candidate| (candidate.test.shape, candidate.test.span);
        for alike in candidates.chunk_by_mut(|a, b| kind(a) == kind(b)) {
            let (shape, span) = kind(&alike[0]);
            let entry = |same: &mut [Candidate]| Slot {
                key: same[0].test.low,
                hit: self.outcome(same, depth + 1),
            };
            let entries: Vec<Slot> = alike
                .chunk_by_mut(|a, b| a.test == b.test)
                .map(entry)
                .collect();
            if span == 0 && entries.len() >= SMALLEST_TABLE {
                groups.push(self.index.add_table(shape, &entries));
            } else {
                let single = |entry: &Slot| Group::single(shape, entry.key, span.into(), entry.hit);
                groups.extend(entries.iter().map(single));
            }
        }
        groups
    }

    fn node(&mut self, mut groups: Vec<Group>) -> u32 {
        groups.sort_unstable_by_key(|group| Reverse(group.rank));
        if let Some(rule) = groups.get(MAX_TESTS).and_then(|group| group.rank.rule()) {
            let rule = rule as usize;
            self.crowded.get_or_insert(Crowded { rule });
        }
        if let Some(group) = groups.last_mut() {
            group.last = true;
        }
        let node = self.index.groups.len() as u32;
        self.index.groups.extend(groups);
        node
    }

    fn rule(&self, rank: Rank) -> Stored<'a> {
        self.ruleset
            .rules
            .get(rank.rule().expect("a candidate's rank names its rule"))
    }
}

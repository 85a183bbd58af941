//! Finds rules that can never choose a packet.
//!
//! Every flaw reported is certain. A rule that only several others hide together is not found.

use super::compile::Levels;
use super::index::Subject;
use super::variant::{Rank, Stored, Test, Variant};
use super::{Classifier, Direction, Ruleset};
use crate::summary::{DST, PORT_MASK, SRC, flag, shift, word};
use crate::wire::protocol;

/// A rule is compared one by one with an ancestor's, so with more than this many it is not.
const MAX_COMPARED: usize = 64;

/// A summary's words, the label and the mark.
const WORDS: usize = word::MARK + 1;

/// Why a rule never chooses a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Its keys cannot all hold.
    Contradiction,
    /// The rule with this index takes all its packets first.
    HiddenBy(usize),
    /// It matches nothing that the ancestor with this index does.
    Outside(u32),
}

impl Ruleset {
    /// The rules that never choose a packet in either direction, by index and in order.
    ///
    /// `classifiers` are what [`Ruleset::compile`] returned.
    pub fn flaws(&self, classifiers: &[Classifier; 2]) -> Vec<(usize, Flaw)> {
        let mut by_class: Vec<u32> = self.rules.indexes().collect();
        by_class.sort_by_key(|&rule| self.rules.class(rule));
        let levels = Levels::new(self);
        let mut inspector = Inspector {
            ruleset: self,
            classifiers,
            by_class,
            above: &levels.above,
            regions: Vec::new(),
        };
        let mut flaws = Vec::new();
        for level in levels.iter() {
            let ancestors = inspector.ancestors(level.class);
            for &rule in level.rules {
                let flaw = inspector.flaw(self.rules.get(rule), level.class, &ancestors);
                flaws.extend(flaw.map(|flaw| (rule as usize, flaw)));
            }
        }
        flaws.sort_unstable_by_key(|&(rule, _)| rule);
        flaws
    }
}

/// A class that a packet must match on its way to a level.
struct Ancestor {
    class: u32,
    /// `None` if there are too many to compare.
    regions: Option<Vec<(Variant, Region)>>,
    /// The best rank that its rules can have, in each direction.
    ranks: [Rank; 2],
}

struct Inspector<'a> {
    ruleset: &'a Ruleset,
    classifiers: &'a [Classifier; 2],
    by_class: Vec<u32>,
    above: &'a [Option<u32>],
    regions: Vec<(Variant, Region)>,
}

impl Inspector<'_> {
    fn ancestors(&self, class: Option<u32>) -> Vec<Ancestor> {
        let above = self.above;
        let classes = std::iter::successors(class, |&class| above[class as usize]);
        classes.map(|class| self.ancestor(class)).collect()
    }

    fn ancestor(&self, class: u32) -> Ancestor {
        let rules = &self.ruleset.rules;
        let start = self
            .by_class
            .partition_point(|&rule| rules.class(rule) < class);
        let own = self.by_class[start..].iter().map(|&rule| rules.get(rule));
        let own = own.take_while(|rule| rule.head.class == class);
        if own.clone().nth(MAX_COMPARED).is_some() {
            return Ancestor {
                class,
                regions: None,
                ranks: [Rank::NONE; 2],
            };
        }
        let (mut regions, mut ranks) = (Vec::new(), [Rank::NONE; 2]);
        for rule in own {
            regions.extend(Region::all(rule));
            for variant in rule.variants() {
                for (rank, direction) in ranks.iter_mut().zip(Direction::BOTH) {
                    *rank = rule.rank(variant, direction).max(*rank);
                }
            }
        }
        Ancestor {
            class,
            regions: Some(regions),
            ranks,
        }
    }

    fn flaw(
        &mut self,
        rule: Stored<'_>,
        level: Option<u32>,
        ancestors: &[Ancestor],
    ) -> Option<Flaw> {
        self.regions.clear();
        self.regions.extend(Region::all(rule));
        if self.regions.is_empty() {
            return Some(Flaw::Contradiction);
        }
        let own = |variant, direction| rule.rank(variant, direction);
        self.hidden(level, own).or_else(|| {
            ancestors.iter().find_map(|ancestor| {
                let theirs = ancestor.regions.as_ref()?;
                let mut pairs = self
                    .regions
                    .iter()
                    .flat_map(|(_, ours)| theirs.iter().map(move |(_, theirs)| (ours, theirs)));
                if !pairs.any(|(ours, theirs)| ours.meet(theirs).is_some()) {
                    return Some(Flaw::Outside(ancestor.class));
                }
                let level = self.above[ancestor.class as usize];
                self.hidden(level, |_, direction| ancestor.ranks[direction as usize])
            })
        })
    }

    /// Whether each region of the rule at hand falls, at `level`, to a rule that beats `rank`.
    fn hidden(
        &self,
        level: Option<u32>,
        rank: impl Fn(Variant, Direction) -> Rank,
    ) -> Option<Flaw> {
        let mut winner = None;
        for (classifier, direction) in self.classifiers.iter().zip(Direction::BOTH) {
            let node = classifier.index.level(level);
            for (variant, region) in &self.regions {
                let best = classifier.view().best(node, region).rank;
                if best <= rank(*variant, direction) {
                    return None;
                }
                winner = winner.or(best.rule());
            }
        }
        winner.map(|rule| Flaw::HiddenBy(rule as usize))
    }
}

/// The packets that pass some tests.
#[derive(Clone, Copy)]
struct Region {
    present: u8,
    /// The bits of each word that are fixed, and their values.
    known: [u64; WORDS],
    bits: [u64; WORDS],
    /// The least and greatest port of each end.
    ports: [(u64, u64); 2],
}

impl Region {
    const EVERYTHING: Self = Self {
        present: 0,
        known: [0; WORDS],
        bits: [0; WORDS],
        ports: [(0, PORT_MASK); 2],
    };

    /// The variants of `rule` that some packet can match.
    fn all(rule: Stored<'_>) -> impl Iterator<Item = (Variant, Self)> {
        rule.variants().filter_map(move |variant| {
            let mut regions = (0..)
                .map_while(|depth| rule.test(variant, depth))
                .map(Self::of);
            let first = regions.next().unwrap_or(Self::EVERYTHING);
            Some((
                variant,
                regions.try_fold(first, |all, region| all.meet(&region))?,
            ))
        })
    }

    fn of(Test { shape, span, low }: Test) -> Self {
        let mut region = Self::EVERYTHING;
        let word = usize::from(shape.word);
        region.present = shape.needs;
        if span == 0 {
            (region.known[word], region.bits[word]) = (shape.mask, low);
        }
        if shape.needs & flag::PORTS as u8 != 0 {
            let free = PORT_MASK & !shape.mask;
            region.ports[word - word::MAC_PORT] = (low, low + free + u64::from(span));
        }
        region
    }

    /// The packets in both, if there are any.
    fn meet(&self, other: &Self) -> Option<Self> {
        let mut both = *self;
        both.present |= other.present;
        for word in 0..WORDS {
            if (self.bits[word] ^ other.bits[word]) & self.known[word] & other.known[word] != 0 {
                return None;
            }
            both.known[word] |= other.known[word];
            both.bits[word] |= other.bits[word];
        }
        for end in [SRC, DST] {
            let (ours, theirs) = (self.ports[end], other.ports[end]);
            both.ports[end] = (ours.0.max(theirs.0), ours.1.min(theirs.1));
        }
        both.is_possible().then_some(both)
    }

    fn is_possible(&self) -> bool {
        let has = |flags: u16| u16::from(self.present) & flags == flags;
        let protocol = |words: &[u64; WORDS]| (words[word::SHARED] >> shift::PROTOCOL) as u8;
        let portless = protocol(&self.known) != 0 && !protocol::has_ports(protocol(&self.bits));
        let clash = has(flag::V4 | flag::V6) || has(flag::PORTS) && portless;
        !clash && self.ports.iter().all(|(least, greatest)| least <= greatest)
    }
}

impl Subject for Region {
    fn present(&self) -> u8 {
        self.present
    }

    fn range(&self, word: usize, mask: u64) -> (u64, u64) {
        if mask == PORT_MASK && word & !1 == word::MAC_PORT {
            return self.ports[word - word::MAC_PORT];
        }
        let least = self.bits[word] & mask;
        (least, least | mask & !self.known[word])
    }
}

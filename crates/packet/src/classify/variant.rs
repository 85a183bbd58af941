//! A rule's variants, their tests and their ranks.

use super::Direction;
use super::label::Hosts;
use super::list::Head;
use crate::summary::{DST, SRC};

/// The most rules in one [`Ruleset`](super::Ruleset).
pub const MAX_RULES: usize = 8_000_000;

const ORDER_BITS: u32 = 23;
const ORDER_MASK: u32 = (1 << ORDER_BITS) - 1;

/// The higher rank wins. From the top: prefix length, favoured end, reversed order in the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(u32);

impl Rank {
    pub const NONE: Self = Self(0);
    /// What is left when no rule of a level matches.
    pub const FALLBACK: Self = Self(1);

    pub fn rule(self) -> Option<u32> {
        (self > Self::FALLBACK).then_some(!self.0 & ORDER_MASK)
    }
}

/// Which bits a test reads. Tests of one shape can share a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(2))]
pub(super) struct Shape {
    pub mask: u64,
    pub word: u8,
    /// The flags of the fields that the packet must have.
    pub needs: u8,
}

/// Holds if the masked word is from `low` to `low + span`. The default always holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub(super) struct Test {
    pub shape: Shape,
    pub span: u16,
    pub low: u64,
}

impl Test {
    pub fn equal(word: usize, needs: u16, mask: u64, value: u64) -> Self {
        Self {
            shape: Shape {
                mask,
                word: word as u8,
                needs: needs as u8,
            },
            span: 0,
            low: value & mask,
        }
    }
}

/// One bit for each of a rule's two-ended keys: the end that it is held to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variant(u8);

impl Variant {
    pub const ADDRESS: u8 = 1;
    pub const PORT: u8 = 2;
    pub const MAC: u8 = 4;

    fn end(self, key: u8) -> usize {
        if self.0 & key == 0 { SRC } else { DST }
    }
}

/// A rule in a [`RuleList`](super::RuleList).
#[derive(Clone, Copy)]
pub(super) struct Stored<'a> {
    pub index: u32,
    pub head: &'a Head,
    pub tests: &'a [(Test, u8)],
    pub hosts: &'a Hosts,
}

impl Stored<'_> {
    /// The rule matches if any of these does.
    pub fn variants(self) -> impl Iterator<Item = Variant> + use<> {
        let free = self.head.free;
        (0..=free)
            .rev()
            .filter(move |bits| bits & !free == 0)
            .map(Variant)
    }

    pub fn rank(self, variant: Variant, direction: Direction) -> Rank {
        let favoured = match direction {
            Direction::Down => DST,
            Direction::Up => SRC,
        };
        let reach =
            |length: Option<u8>, end| Some(u32::from(length?) << 1 | u32::from(end == favoured));
        let [either, dst, src] = self.head.lengths;
        let best = reach(either, variant.end(Variant::ADDRESS))
            .max(reach(dst, DST))
            .max(reach(src, SRC));
        // No prefix counts as /0 at either end.
        Rank(best.unwrap_or(1) << ORDER_BITS | !self.index & ORDER_MASK)
    }

    /// The variant's test number `depth`.
    pub fn test(self, variant: Variant, depth: usize) -> Option<Test> {
        let &(mut test, key) = self.tests.get(depth)?;
        test.shape.word += variant.end(key) as u8;
        Some(self.hosts.resolve(test))
    }
}

//! A rule spelled out as tests on a summary's words.

use std::net::IpAddr;

use super::{Direction, Ports, Prefix, Rule, Vlan};
use crate::summary::{DST, PORT_MASK, SRC, VLAN_MASK, flag, shift, word};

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

    pub fn rule(self) -> Option<usize> {
        (self > Self::FALLBACK).then_some((!self.0 & ORDER_MASK) as usize)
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
    fn equal(word: usize, needs: u16, mask: u64, value: u64) -> Self {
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
    const ADDRESS: u8 = 1;
    const PORT: u8 = 2;
    const MAC: u8 = 4;

    /// A rule matches if any of these does.
    pub fn all(rule: &Rule) -> impl Iterator<Item = Self> + use<> {
        let free = rule.address.map_or(0, |_| Self::ADDRESS)
            | rule.port.map_or(0, |_| Self::PORT)
            | rule.mac.map_or(0, |_| Self::MAC);
        (0..=free)
            .rev()
            .filter(move |bits| bits & !free == 0)
            .map(Self)
    }

    pub fn rank(self, rule: &Rule, index: usize, direction: Direction) -> Rank {
        let favoured = match direction {
            Direction::Down => DST,
            Direction::Up => SRC,
        };
        let reach = |(prefix, end): (Prefix, usize)| {
            u32::from(prefix.length()) << 1 | u32::from(end == favoured)
        };
        // No prefix counts as /0 at either end.
        let reach = self.prefixes(rule).map(reach).max().unwrap_or(1);
        Rank(reach << ORDER_BITS | !(index as u32) & ORDER_MASK)
    }

    /// Replaces `tests` with this variant's, those that tell subscribers apart first.
    pub fn tests(self, rule: &Rule, tests: &mut Vec<Test>) {
        tests.clear();
        for (prefix, end) in self.prefixes(rule) {
            address_tests(prefix, end, tests);
        }
        if let Some([a, b, c, d, e, f]) = rule.mac {
            let mac = u64::from_be_bytes([a, b, c, d, e, f, 0, 0]);
            let word = word::MAC_PORT + self.end(Self::MAC);
            tests.push(Test::equal(word, flag::MAC, !PORT_MASK, mac));
        }
        tests.extend(shared_test(rule));
        for (ports, end) in self.ends(Self::PORT, [rule.port, rule.dst_port, rule.src_port]) {
            port_tests(ports, end, tests);
        }
    }

    fn prefixes(self, rule: &Rule) -> impl Iterator<Item = (Prefix, usize)> {
        self.ends(Self::ADDRESS, [rule.address, rule.dst, rule.src])
    }

    /// Pairs the values given for either end, the destination and the source with their ends.
    fn ends<T>(self, key: u8, values: [Option<T>; 3]) -> impl Iterator<Item = (T, usize)> {
        let ends = values.into_iter().zip([self.end(key), DST, SRC]);
        ends.filter_map(|(value, end)| Some((value?, end)))
    }

    fn end(self, key: u8) -> usize {
        if self.0 & key == 0 { SRC } else { DST }
    }
}

fn address_tests(prefix: Prefix, end: usize, tests: &mut Vec<Test>) {
    let (family, bits) = match prefix.network() {
        IpAddr::V4(address) => (flag::V4, u128::from(address.to_bits()) << 96),
        IpAddr::V6(address) => (flag::V6, address.to_bits()),
    };
    let needs = flag::IP | family;
    let mask = !u128::MAX.unbounded_shr(prefix.length().into());
    tests.push(Test::equal(
        word::HIGH + end,
        needs,
        (mask >> 64) as u64,
        (bits >> 64) as u64,
    ));
    if mask as u64 != 0 {
        tests.push(Test::equal(
            word::LOW + end,
            needs,
            mask as u64,
            bits as u64,
        ));
    }
}

/// A range is first tested by the bits that all its ports share. No two ranges that are apart share
/// the same ones, so even blocks of ports dealt to thousands of subscribers fall into tables.
fn port_tests(ports: Ports, end: usize, tests: &mut Vec<Test>) {
    let (first, last) = ports.range().into_inner();
    let needs = flag::IP | flag::PROTOCOL | flag::PORTS;
    let varying = u16::MAX.unbounded_shr((first ^ last).leading_zeros());
    let test = |mask| Test::equal(word::MAC_PORT + end, needs, mask, first.into());
    tests.push(test((!varying).into()));
    if last - first != varying {
        tests.push(Test {
            span: last - first,
            ..test(PORT_MASK)
        });
    }
}

/// One test for protocol, DSCP and VLAN together.
fn shared_test(rule: &Rule) -> Option<Test> {
    let (outer, inner) = match rule.vlan {
        None => (None, None),
        Some(Vlan::Outer(outer)) => (Some(outer), None),
        Some(Vlan::Inner(inner)) => (None, Some(inner)),
        Some(Vlan::Both(outer, inner)) => (Some(outer), Some(inner)),
    };
    let fields = [
        (
            rule.protocol.map(u16::from),
            flag::IP | flag::PROTOCOL,
            0xff,
            shift::PROTOCOL,
        ),
        (rule.dscp.map(u16::from), flag::IP, 0x3f, shift::DSCP),
        (outer, flag::MAC | flag::VLAN, VLAN_MASK, shift::VLAN),
        (
            inner,
            flag::MAC | flag::VLAN | flag::INNER_VLAN,
            VLAN_MASK,
            shift::INNER_VLAN,
        ),
    ];
    let (mut needs, mut mask, mut bits) = (0, 0, 0);
    for (value, flags, width, shift) in fields {
        if let Some(value) = value {
            needs |= flags;
            mask |= width << shift;
            bits |= (u64::from(value) & width) << shift;
        }
    }
    (mask != 0).then(|| Test::equal(word::SHARED, needs, mask, bits))
}

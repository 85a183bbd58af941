//! Rules, stored as the tests that they make of a summary's words.

use std::net::IpAddr;
use std::sync::Arc;

use super::label::{Host, HostPattern, Hosts, Labeller, app_test};
use super::variant::{MAX_RULES, Stored, Test, Variant};
use super::{Mark, Ports, Prefix, Rule, Vlan};
use crate::summary::{DST, PORT_MASK, SRC, VLAN_MASK, flag, shift, word};

/// Rules in order, each with its class.
#[derive(Clone, Debug, Default)]
pub struct RuleList {
    heads: Vec<Head>,
    /// Each with the bit of a [`Variant`] that moves it from the source to the destination, if any.
    tests: Vec<(Test, u8)>,
    hosts: Hosts,
    is_one_sided: bool,
    reads_labels: bool,
    pub(super) reads_marks: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Head {
    pub class: u32,
    first: u32,
    count: u8,
    /// The [`Variant`] bits of its two-ended keys.
    pub free: u8,
    /// The lengths of its prefixes for either end, the destination and the source.
    pub lengths: [Option<u8>; 3],
}

impl RuleList {
    /// What a rule of this list holds for `pattern`.
    pub fn host(&mut self, pattern: HostPattern) -> Host {
        self.hosts.add(pattern)
    }

    /// Appends a rule of the class with this index.
    ///
    /// # Panics
    ///
    /// If there are [`MAX_RULES`] already.
    pub fn push(&mut self, class: u32, rule: &Rule) {
        assert!(self.heads.len() < MAX_RULES, "too many rules");
        let first = self.tests.len();
        let prefixes = [rule.address, rule.dst, rule.src];
        let ports = [rule.port, rule.dst_port, rule.src_port];
        // What tells subscribers apart comes first.
        for (prefix, end, key) in with_ends(prefixes, Variant::ADDRESS) {
            self.tests
                .extend(address_tests(prefix, end).map(|test| (test, key)));
        }
        self.tests
            .extend(rule.mac.map(|mac| (mac_test(mac), Variant::MAC)));
        let of_label = [rule.host.map(Host::placeholder), rule.app.map(app_test)];
        for test in of_label.into_iter().flatten() {
            self.tests.push((test, 0));
            self.reads_labels = true;
        }
        if let Some(Mark { value, mask }) = rule.mark.filter(|mark| mark.mask != 0) {
            let test = Test::equal(word::MARK, 0, mask.into(), value.into());
            self.tests.push((test, 0));
            self.reads_marks = true;
        }
        self.tests.extend(shared_test(rule).map(|test| (test, 0)));
        for (ports, end, key) in with_ends(ports, Variant::PORT) {
            self.tests
                .extend(port_tests(ports, end).map(|test| (test, key)));
        }
        self.is_one_sided |=
            rule.src.or(rule.dst).is_some() || rule.src_port.or(rule.dst_port).is_some();
        self.heads.push(Head {
            class,
            first: first as u32,
            count: (self.tests.len() - first) as u8,
            free: self.tests[first..]
                .iter()
                .fold(0, |free, (_, key)| free | key),
            lengths: prefixes.map(|prefix| Some(prefix?.length())),
        });
    }

    /// Gives every class a new index.
    pub fn renumber(&mut self, new: impl Fn(u32) -> u32) {
        for head in &mut self.heads {
            head.class = new(head.class);
        }
    }

    /// Lets the rules with these indexes win in this order, whatever their prefixes, and beat all
    /// others. They move to the front. Returns the former index of each rule.
    pub fn put_first(&mut self, mut indexes: Vec<u32>) -> Vec<u32> {
        /// Longer than any prefix, at both ends.
        const FIRST: [Option<u8>; 3] = [None, Some(u8::MAX), Some(u8::MAX)];
        for &index in &indexes {
            self.heads[index as usize].lengths = FIRST;
        }
        let head = |&index: &u32| self.heads[index as usize];
        indexes.extend(self.indexes().filter(|index| head(index).lengths != FIRST));
        self.heads = indexes.iter().map(head).collect();
        indexes
    }

    /// Whether every rule treats both ends alike.
    pub(super) fn is_symmetric(&self) -> bool {
        !self.is_one_sided
    }

    /// `None` if no rule asks for an application or a host.
    pub(super) fn labeller(&self) -> Option<Arc<Labeller>> {
        self.reads_labels.then(|| self.hosts.labeller().clone())
    }

    pub(super) fn indexes(&self) -> std::ops::Range<u32> {
        0..self.heads.len() as u32
    }

    pub(super) fn class(&self, index: u32) -> u32 {
        self.heads[index as usize].class
    }

    pub(super) fn get(&self, index: u32) -> Stored<'_> {
        let head = &self.heads[index as usize];
        Stored {
            index,
            head,
            hosts: &self.hosts,
            tests: &self.tests[head.first as usize..][..head.count.into()],
        }
    }
}

impl FromIterator<(u32, Rule)> for RuleList {
    fn from_iter<I: IntoIterator<Item = (u32, Rule)>>(rules: I) -> Self {
        let mut list = Self::default();
        for (class, rule) in rules {
            list.push(class, &rule);
        }
        list
    }
}

/// The values given for either end, the destination and the source, each with its end and its bit.
fn with_ends<T>(values: [Option<T>; 3], key: u8) -> impl Iterator<Item = (T, usize, u8)> {
    let ends = values.into_iter().zip([(SRC, key), (DST, 0), (SRC, 0)]);
    ends.filter_map(|(value, (end, key))| Some((value?, end, key)))
}

fn address_tests(prefix: Prefix, end: usize) -> impl Iterator<Item = Test> {
    let (family, bits) = match prefix.network() {
        IpAddr::V4(address) => (flag::V4, u128::from(address.to_bits()) << 96),
        IpAddr::V6(address) => (flag::V6, address.to_bits()),
    };
    let needs = flag::IP | family;
    let mask = !u128::MAX.unbounded_shr(prefix.length().into());
    let high = Test::equal(
        word::HIGH + end,
        needs,
        (mask >> 64) as u64,
        (bits >> 64) as u64,
    );
    let low = Test::equal(word::LOW + end, needs, mask as u64, bits as u64);
    std::iter::once(high).chain((mask as u64 != 0).then_some(low))
}

fn mac_test([a, b, c, d, e, f]: [u8; 6]) -> Test {
    let mac = u64::from_be_bytes([a, b, c, d, e, f, 0, 0]);
    Test::equal(word::MAC_PORT + SRC, flag::MAC, !PORT_MASK, mac)
}

/// A range is first tested by the bits that all its ports share. No two ranges that are apart share
/// the same ones, so even blocks of ports dealt to thousands of subscribers fall into tables.
fn port_tests(ports: Ports, end: usize) -> impl Iterator<Item = Test> {
    let (first, last) = ports.range().into_inner();
    let needs = flag::IP | flag::PROTOCOL | flag::PORTS;
    let varying = u16::MAX.unbounded_shr((first ^ last).leading_zeros());
    let test = |mask| Test::equal(word::MAC_PORT + end, needs, mask, first.into());
    let range = Test {
        span: last - first,
        ..test(PORT_MASK)
    };
    std::iter::once(test((!varying).into())).chain((last - first != varying).then_some(range))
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

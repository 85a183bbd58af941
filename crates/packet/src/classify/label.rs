//! What inspection found of a flow, as one word that rules test like any other.
//!
//! Host patterns nest or are apart, and never cross. So each gets an aligned block of numbers that
//! holds the blocks of those inside it, and a host gets a number of the narrowest pattern that it
//! matches. Testing a pattern is then testing a prefix of that number, as with an address.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};

use super::variant::Test;
use crate::App;
use crate::summary::{flag, word};

const APP_SHIFT: u32 = 56;
const APP_MASK: u64 = !0 << APP_SHIFT;

const LONGEST_NAME: usize = 253;
/// Each level of nesting at most doubles a block, so this keeps the numbers below the application.
const MAX_WILDCARD_LABELS: usize = 24;

/// A flow's application and host, as far as rules ask. The default is a flow without either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label(pub(super) u64);

impl Label {
    /// A number that only equal labels share.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }
}

fn app_bits(app: App) -> u64 {
    (app as u64 + 1) << APP_SHIFT
}

pub(super) fn app_test(app: App) -> Test {
    Test::equal(word::LABEL, flag::IP, APP_MASK, app_bits(app))
}

/// A name; or `*.` and a name, for all names below it; or `*`, for any.
///
/// It holds what follows the star, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern(Box<str>);

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text == "*" {
            return Ok(Self("".into()));
        }
        let text = text.strip_suffix('.').unwrap_or(text);
        let name = text.strip_prefix("*.").unwrap_or(text);
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        Err(if name.contains(['/', ':']) {
            "write the name alone, without a scheme, a port or a path; for addresses use `address`"
        } else if name.contains('*') || name.starts_with('.') {
            "a wildcard is `*.` at the start, as in \"*.example.com\""
        } else if !name.is_ascii() {
            "write an international name as it travels, in its `xn--` form"
        } else if !name.bytes().all(is_plain) || name.split('.').any(str::is_empty) {
            "a name is letters, digits, `-` and `_`, with single dots between; list several in [ ]"
        } else if name.len() > LONGEST_NAME {
            "a name has at most 253 characters"
        } else if name != text && name.split('.').count() > MAX_WILDCARD_LABELS {
            "at most 24 labels may follow a wildcard"
        } else {
            return Ok(Self(
                text.trim_start_matches('*').to_ascii_lowercase().into(),
            ));
        })
    }
}

/// A [`HostPattern`] as a rule holds it, from [`RuleList::host`](super::RuleList::host).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Host(u32);

impl Host {
    /// Stands for its test until every pattern is known.
    pub(super) fn placeholder(self) -> Test {
        Test::equal(word::UNNUMBERED_HOST, 0, !0, self.0.into())
    }
}

/// The patterns of one list of rules. They are numbered when that is first needed.
#[derive(Clone, Debug, Default)]
pub(super) struct Hosts {
    patterns: Vec<HostPattern>,
    labeller: OnceLock<Arc<Labeller>>,
}

impl Hosts {
    pub fn add(&mut self, pattern: HostPattern) -> Host {
        self.labeller.take();
        self.patterns.push(pattern);
        Host(self.patterns.len() as u32 - 1)
    }

    pub fn labeller(&self) -> &Arc<Labeller> {
        (self.labeller).get_or_init(|| Arc::new(Labeller::new(&self.patterns)))
    }

    /// `test` itself, or the one that it stands for.
    #[inline]
    pub fn resolve(&self, test: Test) -> Test {
        if usize::from(test.shape.word) != word::UNNUMBERED_HOST {
            return test;
        }
        let Block { start, size } = self.labeller().blocks[&self.patterns[test.low as usize].0];
        Test::equal(word::LABEL, flag::IP, !APP_MASK & !(size - 1), start)
    }
}

#[derive(Clone, Copy, Debug)]
struct Block {
    start: u64,
    /// A power of two.
    size: u64,
}

/// Makes [`Label`]s for the host patterns of one list of rules.
#[derive(Debug)]
pub(super) struct Labeller {
    blocks: HashMap<Box<str>, Block>,
}

impl Labeller {
    fn new(patterns: &[HostPattern]) -> Self {
        let mut patterns: Vec<&str> = patterns.iter().map(|pattern| &*pattern.0).collect();
        // A pattern is longer than those around it, so this puts it before them.
        patterns.sort_unstable_by_key(|pattern| (Reverse(pattern.len()), *pattern));
        patterns.dedup();
        let places: HashMap<&str, usize> = patterns.iter().copied().zip(0..).collect();
        let root = patterns.len();
        let parents: Vec<usize> = (patterns.iter())
            .map(|pattern| wildcards(pattern).find_map(|wider| places.get(wider)))
            .map(|parent| parent.map_or(root, |&parent| parent))
            .collect();

        let mut sizes = vec![1_u64; root + 1];
        for (place, &parent) in parents.iter().enumerate() {
            sizes[place] = sizes[place].next_power_of_two();
            sizes[parent] += sizes[place];
        }
        // Larger blocks go first, which keeps each aligned, and places a parent before its children.
        let mut order: Vec<usize> = (0..root).collect();
        order.sort_by_key(|&place| Reverse(sizes[place]));
        let mut free = vec![0; root + 1];
        // Number zero is for the hosts that match nothing.
        free[root] = sizes[root].next_power_of_two();
        let assign = |place: usize| {
            let start = free[parents[place]];
            free[parents[place]] += sizes[place];
            free[place] = start;
            (
                patterns[place].into(),
                Block {
                    start,
                    size: sizes[place],
                },
            )
        };
        Self {
            blocks: order.into_iter().map(assign).collect(),
        }
    }

    pub fn label(&self, app: Option<App>, host: Option<&str>) -> Label {
        let narrowest = |host| {
            let mut patterns = std::iter::once(host).chain(wildcards(host));
            patterns.find_map(|pattern| self.blocks.get(pattern))
        };
        // No pattern inside a block has its last number.
        let number = host
            .and_then(narrowest)
            .map_or(0, |block| block.start + block.size - 1);
        Label(app.map_or(0, app_bits) | number)
    }
}

/// The wildcards that are wider than `name`, the narrowest first.
fn wildcards(name: &str) -> impl Iterator<Item = &str> {
    let dots = name.match_indices('.').map(|(at, _)| at);
    let starts = dots.chain([name.len()]).filter(|&at| at > 0);
    starts.map(|at| &name[at..])
}

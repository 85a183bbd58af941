//! Rules to class.
//!
//! A [`Rule`] is kept in a `list` as tests on a summary's words. It has a `variant`, with a rank, for
//! each end that its two-ended keys may match. `compile` merges the variants
//! that compete at one level of the class tree into an `index`, where tests of one shape share a
//! hash table. A packet therefore costs a probe for each shape in use, such as each prefix length,
//! however many rules there are. `batch` searches for many packets at once, and `flaws` asks the
//! same index which rules can never win.

mod batch;
mod compile;
mod flaws;
mod index;
mod label;
mod list;
mod rule;
mod variant;

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

pub use compile::{Crowded, MAX_TESTS};
pub use flaws::Flaw;
pub use label::{Host, HostPattern, Label};
pub use list::RuleList;
pub use rule::{Mark, Ports, Prefix, Rule, Vlan};
pub use variant::MAX_RULES;

use crate::App;
use crate::fragments::Parser;
use crate::summary::Summary;
use batch::BATCH;
use index::{Index, Step, Subject, View};
use label::Labeller;

/// Fewer packets than this are faster one by one.
const SMALLEST_BATCH: usize = 4;

/// Which way a packet crosses the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the first interface to the second: the destination wins a tie between ends.
    Down,
    /// From the second interface to the first: the source wins it.
    Up,
}

impl Direction {
    /// Down, then up: the order of every pair that is indexed by `direction as usize`.
    pub const BOTH: [Self; 2] = [Self::Down, Self::Up];

    /// `down` or `up`.
    pub fn name(self) -> &'static str {
        ["down", "up"][self as usize]
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Direction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = |direction: &Self| text.eq_ignore_ascii_case(direction.name());
        Self::BOTH
            .into_iter()
            .find(named)
            .ok_or("a direction is `down` or `up`")
    }
}

/// A class's place in the tree.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    /// The index of its parent, which is less than its own.
    pub parent: Option<u32>,
    /// The answer for a packet that matches this class and none below it. Less than 2^30.
    pub leaf: u32,
}

/// A class tree and its rules.
///
/// A packet descends from the root. A class without rules is transparent: its children compete in
/// its place. At each level, of the rules that match, the longest address prefix wins, then the
/// end that the [`Direction`] favours, then the earlier rule.
#[derive(Clone, Debug, Default)]
pub struct Ruleset {
    /// The classes.
    pub classes: Vec<Branch>,
    /// Their rules.
    pub rules: RuleList,
    /// The answer for a packet that matches nothing.
    pub default: u32,
}

impl Ruleset {
    /// The classifiers for down and for up.
    ///
    /// # Panics
    ///
    /// If a limit stated on a field is broken.
    pub fn compile(&self) -> Result<[Classifier; 2], Crowded> {
        let build = |direction| {
            Ok(Classifier {
                index: Arc::new(compile::index(self, direction)?),
                labeller: self.rules.labeller(),
                reads_marks: self.rules.reads_marks,
                mirrored: false,
            })
        };
        let down = build(Direction::Down)?;
        // Rules that treat both ends alike need one index: up is down with the ends swapped.
        let up = if self.rules.is_symmetric() {
            Classifier {
                mirrored: true,
                ..down.clone()
            }
        } else {
            build(Direction::Up)?
        };
        Ok([down, up])
    }
}

/// Finds the class of packets that go one way. Clones share their tables.
#[derive(Clone, Debug)]
pub struct Classifier {
    index: Arc<Index>,
    labeller: Option<Arc<Labeller>>,
    reads_marks: bool,
    mirrored: bool,
}

impl Classifier {
    /// The packet's leaf.
    #[inline]
    pub fn classify(&self, summary: &Summary) -> u32 {
        self.descend(summary, |_| {})
    }

    /// Whether any rule asks for an application or a host. Only then do labels matter.
    pub fn reads_labels(&self) -> bool {
        self.labeller.is_some()
    }

    /// The label of a flow, for both directions. `host` is in lower case, without a final dot.
    pub fn label(&self, app: Option<App>, host: Option<&str>) -> Label {
        let labeller = self.labeller.as_ref();
        labeller.map_or_else(Label::default, |labeller| labeller.label(app, host))
    }

    /// Whether any rule asks for a mark.
    pub fn reads_marks(&self) -> bool {
        self.reads_marks
    }

    /// The leaf of a packet whose flow has `label`, and that its host gave `mark`. The other
    /// methods take the mark as zero.
    #[inline]
    pub fn classify_marked(&self, summary: &Summary, label: Label, mark: u32) -> u32 {
        self.descend(&(summary, label, mark), |_| {})
    }

    /// The indexes of the rules that lead the packet to its leaf, from the root down.
    pub fn explain(&self, summary: &Summary, label: Label, mark: u32) -> Vec<usize> {
        let mut rules = Vec::new();
        self.descend(&(summary, label, mark), |rank| {
            rules.extend(rank.rule().map(|rule| rule as usize))
        });
        rules
    }

    /// Parses `frames`, and writes the summary and the leaf of each. It fetches from memory for
    /// many frames at once, so give it 32 or more where there are that many.
    ///
    /// # Panics
    ///
    /// If there are fewer `summaries` or `leaves` than `frames`.
    #[inline]
    pub fn classify_frames(
        &self,
        parser: &mut Parser,
        frames: &[impl Deref<Target = [u8]>],
        summaries: &mut [Summary],
        leaves: &mut [u32],
    ) {
        let (summaries, leaves) = (&mut summaries[..frames.len()], &mut leaves[..frames.len()]);
        for (frame, summary) in frames.iter().zip(&mut *summaries) {
            parser.parse_into(frame, summary);
        }
        for (summaries, leaves) in summaries.chunks(BATCH).zip(leaves.chunks_mut(BATCH)) {
            if summaries.len() < SMALLEST_BATCH {
                for (summary, leaf) in summaries.iter().zip(leaves) {
                    *leaf = self.classify(summary);
                }
            } else {
                batch::descend(self.view(), self.index.root, summaries, leaves);
            }
        }
    }

    #[inline]
    fn descend(&self, subject: &impl Subject, mut won: impl FnMut(variant::Rank)) -> u32 {
        let mut node = self.index.root;
        loop {
            let hit = self.view().best(node, subject);
            won(hit.rank);
            match hit.next.step() {
                Step::Leaf(leaf) => return leaf,
                Step::Level(next) | Step::Node(next) => node = next,
            }
        }
    }

    #[inline]
    fn view(&self) -> View<'_> {
        self.index.view(self.mirrored)
    }
}

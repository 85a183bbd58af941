//! What is valid but probably not meant.

use std::collections::BTreeMap;

use fairwire_packet::Flaw;
use fairwire_sched::{ClassId, Tree};

use crate::Direction;
use crate::class::Classes;
use crate::layout::Layout;
use crate::link::Link;
use crate::names::Names;
use crate::rule::RuleSite;
use crate::source::{Diagnostic, Problem, Source};
use crate::units::BitRate;

/// A generated file tends to repeat one slip for every subscriber. Past this many they are counted.
const MAX_OF_A_KIND: usize = 20;

#[derive(Default)]
pub(crate) struct Warnings {
    kept: Vec<Problem>,
    of_this_kind: usize,
    left_out: usize,
}

impl Warnings {
    pub fn add(&mut self, at: u32, message: impl FnOnce() -> String) {
        self.of_this_kind += 1;
        if self.of_this_kind > MAX_OF_A_KIND {
            self.left_out += 1;
        } else {
            self.kept.push(Problem::new(at, message()));
        }
    }

    pub fn of_marks(&mut self, first: Option<u32>, link: &Link) {
        if let Some(at) = first.filter(|_| link.between.is_some()) {
            self.of_this_kind = 0;
            self.add(at, || {
                "a mark does not travel on the wire, so with `between` every frame's is 0: \
                 match `dscp` or `vlan`, or use `egress`"
                    .into()
            });
        }
    }

    pub fn of_unreachable(&mut self, classes: &Classes, layout: &Layout) {
        self.of_this_kind = 0;
        for (class, &id) in classes.list.iter().zip(&layout.ids) {
            if !class.has_rules && !layout.has_children(id) && id != layout.default {
                let name = layout.names.get(id);
                self.add(class.name_at, || {
                    format!("no packet can reach `{name}`: it has no `match`")
                });
            }
        }
    }

    pub fn of_minimums(&mut self, classes: &Classes, layout: &Layout, trees: &[Tree; 2]) {
        self.of_this_kind = 0;
        let [down, up] = trees.each_ref().map(shortfalls);
        for (direction, own, other) in [(Direction::Down, &down, &up), (Direction::Up, &up, &down)]
        {
            for (parent, shortfall) in own {
                let way = match other.get(parent) == Some(shortfall) {
                    true if direction == Direction::Up => continue,
                    true => "each way".to_owned(),
                    false => format!("going {direction}"),
                };
                let first = layout.nodes[shortfall.first.index()].declared;
                let first = first.map(|first| &classes.list[first as usize]);
                let at = first.map_or(0, |class| class.min_at.unwrap_or(class.name_at));
                self.add(at, || {
                    shortfall.describe(parent.map(|id| layout.names.get(id)), &way)
                });
            }
        }
    }

    pub fn of_rules(
        &mut self,
        flaws: Vec<(usize, Flaw)>,
        sites: &[RuleSite],
        names: &Names,
        source: &Source,
    ) {
        self.of_this_kind = 0;
        let flawed = flaws.chunk_by(|(a, _), (b, _)| sites[*a] == sites[*b]);
        for flaws in flawed {
            let (first, flaw) = flaws[0];
            let site = &sites[first];
            let beside = [first.wrapping_sub(1), first + flaws.len()];
            let in_part = beside.iter().any(|&index| sites.get(index) == Some(site));
            self.add(site.span.start, || {
                let reason = match flaw {
                    Flaw::Contradiction => "its keys contradict each other".to_owned(),
                    Flaw::HiddenBy(winner) => {
                        let RuleSite {
                            class,
                            number,
                            span,
                        } = &sites[winner];
                        let (name, line) = (names.get(*class), source.line(span.start));
                        format!("rule {number} of `{name}`, on line {line}, takes all its packets")
                    }
                    Flaw::Outside(class) => {
                        format!(
                            "it lies outside the rules of `{}`, above it",
                            names.get(ClassId(class))
                        )
                    }
                };
                let subject = if in_part {
                    "part of this rule"
                } else {
                    "this rule"
                };
                format!(
                    "{subject} of `{}` can never match: {reason}",
                    names.get(site.class)
                )
            });
        }
    }

    pub fn finish(mut self, source: &Source) -> Vec<Diagnostic> {
        self.kept.sort_by_key(|problem| problem.at);
        if self.left_out > 0 {
            let message = format!("{} more warnings like these are not shown", self.left_out);
            self.kept.push(Problem::of_file(message));
        }
        self.kept
            .into_iter()
            .map(|problem| source.diagnose(problem))
            .collect()
    }
}

/// The minimums of one parent's children, which do not fit.
#[derive(PartialEq)]
struct Shortfall {
    first: ClassId,
    wanted: u64,
    available: u64,
}

impl Shortfall {
    fn describe(&self, parent: Option<&str>, way: &str) -> String {
        let (wanted, available) = (BitRate(self.wanted), BitRate(self.available));
        let (place, bound) = match parent {
            Some(name) => (format!("under `{name}`"), "its maximum"),
            None => ("at the top".to_owned(), "the link's rate"),
        };
        format!(
            "the minimums {place} add up to {wanted} {way}, more than {bound} of {available}: \
             they shrink in proportion"
        )
    }
}

/// The parents at which minimums start to shrink. All below them shrink too, and go unmentioned.
fn shortfalls(tree: &Tree) -> BTreeMap<Option<ClassId>, Shortfall> {
    let mut sums = BTreeMap::new();
    for ((id, class), minimum) in (0..).zip(&tree.classes).zip(tree.minimums()) {
        let limit = class
            .parent
            .map_or(Some(tree.rate), |parent| tree.classes[parent.index()].max);
        if let Some(limit) = limit
            && minimum.granted < minimum.wanted
        {
            let sum = sums.entry(class.parent).or_insert(Shortfall {
                first: ClassId(id),
                wanted: 0,
                available: limit.bits_per_second(),
            });
            sum.wanted = sum.wanted.saturating_add(minimum.wanted);
        }
    }
    sums.retain(|_, sum| sum.wanted > sum.available);
    sums
}

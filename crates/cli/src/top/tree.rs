//! One reading, laid out for sorting and searching.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use fairwire_daemon::control::{Status, Summary, Traffic};

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    Rate,
    /// In thousandths of the ceiling.
    Use,
    Backlog,
    /// Drops a second, since the reading before.
    Drops,
    Delay,
}

impl Measure {
    pub const ALL: [Self; 5] = [
        Self::Rate,
        Self::Use,
        Self::Backlog,
        Self::Drops,
        Self::Delay,
    ];

    pub fn of(self, node: &Node, way: usize) -> u64 {
        let figures = &node.figures[way];
        match self {
            Self::Rate => figures.rate,
            Self::Use => figures.used.into(),
            Self::Backlog => figures.backlog.into(),
            Self::Drops => figures.dropping.into(),
            Self::Delay => figures.delay.into(),
        }
    }
}

pub struct Tree {
    pub summary: Summary,
    /// Each is followed by those below it.
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub name: Box<str>,
    pub parent: Option<usize>,
    /// The indices of all that lie below it.
    pub below: Range<usize>,
    figures: [Figures; 2],
}

/// As much of one direction's traffic as is shown.
struct Figures {
    rate: u64,
    dropped: u64,
    used: u32,
    backlog: u32,
    dropping: u32,
    delay: u32,
}

impl From<Traffic> for Figures {
    fn from(traffic: Traffic) -> Self {
        // What an idle class last saw is old news.
        let delays = traffic.delays.filter(|_| traffic.rate > 0);
        Self {
            rate: traffic.rate,
            dropped: traffic.dropped(),
            used: used(&traffic).try_into().unwrap_or(u32::MAX),
            backlog: traffic.backlog as u32,
            dropping: 0,
            delay: delays.map_or(0, |[.., high]| high.max(1)),
        }
    }
}

/// The rate, in thousandths of the ceiling.
pub fn used(traffic: &Traffic) -> u64 {
    traffic.rate.saturating_mul(1000) / traffic.ceiling.max(1)
}

impl Node {
    /// The name in lower case.
    pub fn folded(&self) -> Cow<'_, str> {
        let is_folded = |byte: u8| byte.is_ascii() && !byte.is_ascii_uppercase();
        match self.name.bytes().all(is_folded) {
            true => Cow::Borrowed(&self.name),
            false => self.name.to_lowercase().into(),
        }
    }
}

impl Tree {
    pub fn new(status: &Status, before: Option<&Self>) -> Self {
        let mut nodes = Vec::<Node>::with_capacity(status.summary.classes as usize);
        let mut path = Vec::new();
        for (index, class) in status.classes().enumerate() {
            path.truncate(class.depth.into());
            nodes.push(Node {
                name: class.name.into(),
                parent: path.last().copied(),
                below: index + 1..index + 1,
                figures: class.traffic.map(Figures::from),
            });
            (path.iter()).for_each(|&above| nodes[above].below.end = index + 1);
            path.push(index);
        }
        let summary = status.summary.clone();
        let mut tree = Self { summary, nodes };
        if let Some(before) = before {
            tree.compare(before);
        }
        tree
    }

    fn compare(&mut self, before: &Self) {
        let seconds = self.summary.uptime_seconds - before.summary.uptime_seconds;
        // Classes keep their places, unless there has been a reload.
        let mut by_name: Option<HashMap<&str, &Node>> = None;
        let index = || before.nodes.iter().map(|it| (&*it.name, it)).collect();
        for (place, node) in self.nodes.iter_mut().enumerate() {
            let old = before.nodes.get(place).filter(|old| old.name == node.name);
            let old = old.or_else(|| by_name.get_or_insert_with(index).get(&*node.name).copied());
            for (way, now) in node.figures.iter_mut().enumerate() {
                let earlier = old.map_or(0, |old| old.figures[way].dropped);
                now.dropping = (now.dropped.saturating_sub(earlier) as f64 / seconds).ceil() as u32;
            }
        }
    }

    /// The classes directly in `range`, which is all the tree or all below one class.
    pub fn children(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let within = move |index: usize| Some(index).filter(|&index| index < range.end);
        let next = move |&index: &usize| within(self.nodes[index].below.end);
        std::iter::successors(within(range.start), next)
    }
}

//! One reading, laid out for sorting and searching.

use std::collections::HashMap;
use std::ops::Range;

use fairwire_daemon::control::{Status, Summary, Traffic};

pub struct Tree {
    pub summary: Summary,
    /// Each is followed by those below it.
    pub nodes: Vec<Node>,
}

pub struct Node {
    pub name: Box<str>,
    /// The name in lower case.
    pub folded: Box<str>,
    pub parent: Option<usize>,
    /// The indices of all that lie below it.
    pub below: Range<usize>,
    pub traffic: [Traffic; 2],
    /// Drops a second each way, since the reading before.
    pub dropping: [u64; 2],
}

impl Tree {
    pub fn new(status: &Status, before: Option<&Self>) -> Self {
        let classes = status.classes().into_iter().enumerate();
        let mut nodes = Vec::from_iter(classes.map(|(index, (class, parent))| Node {
            name: class.name.into(),
            folded: class.name.to_lowercase().into(),
            parent,
            below: index + 1..index + 1,
            traffic: class.traffic,
            dropping: [0; 2],
        }));
        for index in (0..nodes.len()).rev() {
            if let Some(parent) = nodes[index].parent {
                nodes[parent].below.end = nodes[parent].below.end.max(nodes[index].below.end);
            }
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
            node.dropping = [0, 1].map(|way| {
                let earlier = old.map_or(0, |old| old.traffic[way].dropped());
                (node.traffic[way].dropped().saturating_sub(earlier) as f64 / seconds).ceil() as u64
            });
        }
    }

    /// The classes directly in `range`, which is all the tree or all below one class.
    pub fn children(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let within = move |index: usize| Some(index).filter(|&index| index < range.end);
        let next = move |&index: &usize| within(self.nodes[index].below.end);
        std::iter::successors(within(range.start), next)
    }
}

//! Which classes are listed, in what order, and what each key does to that.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::tree::{Measure, Tree};

/// A tree with more classes than this starts folded.
const SMALL: usize = 200;

/// A measure, and the index of a direction.
pub type Column = (Measure, usize);

/// One line of the list.
#[derive(Clone, Copy)]
pub struct Line {
    pub node: usize,
    pub depth: u32,
    /// A bit for each level from the top, set where a sibling follows.
    pub goes_on: u32,
    pub is_open: bool,
}

pub struct View {
    pub tree: Arc<Tree>,
    pub trouble: Option<String>,
    pub columns: Vec<Column>,
    /// The index of the column that siblings are sorted by, or `None` for their names.
    pub sorted_by: Option<usize>,
    pub is_reversed: bool,
    /// Whether it lists the leaves alone, as if all were siblings.
    pub is_flat: bool,
    pub search: String,
    pub is_typing: bool,
    starts_open: bool,
    /// The parents that are not as they started.
    toggled: HashSet<Box<str>>,
    lines: Vec<Line>,
    is_stale: bool,
    /// The line of the cursor, and the class that it follows once it has been moved.
    pub cursor: usize,
    followed: Option<Box<str>>,
    /// The first line on the screen, and how many fit.
    top: usize,
    page: usize,
}

impl View {
    pub fn new(tree: Arc<Tree>) -> Self {
        let ways = tree.summary.lanes.iter().map(|it| it.direction() as usize);
        Self {
            columns: Vec::from_iter(ways.flat_map(|way| Measure::ALL.map(|it| (it, way)))),
            starts_open: tree.nodes.len() <= SMALL,
            tree,
            trouble: None,
            sorted_by: Some(0),
            is_reversed: false,
            is_flat: false,
            search: String::new(),
            is_typing: false,
            toggled: HashSet::new(),
            lines: Vec::new(),
            is_stale: true,
            cursor: 0,
            followed: None,
            top: 0,
            page: 1,
        }
    }

    pub fn update(&mut self, tree: Arc<Tree>) {
        (self.tree, self.trouble, self.is_stale) = (tree, None, true);
    }

    /// The lines that fit in `height`, the index of the first, and how many there are in all.
    pub fn window(&mut self, height: usize) -> (Vec<Line>, usize, usize) {
        self.refresh();
        self.page = height.max(1);
        let last_page = self.lines.len().saturating_sub(self.page);
        let least = (self.cursor + 1).saturating_sub(self.page);
        self.top = self.top.min(last_page).clamp(least, self.cursor);
        let lines = self.lines.iter().skip(self.top).take(height);
        (lines.copied().collect(), self.top, self.lines.len())
    }

    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let has_control = key.modifiers.contains(KeyModifiers::CONTROL);
        match key.code {
            KeyCode::Char('c') if has_control => return ControlFlow::Break(()),
            KeyCode::Char(c) if has_control || c.is_control() => {}
            KeyCode::Char(c) if self.is_typing => self.rearrange(|view| view.search.push(c)),
            KeyCode::Backspace if self.is_typing => self.rearrange(|view| _ = view.search.pop()),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Esc => {
                self.search.clear();
                (self.is_typing, self.is_stale) = (false, true);
            }
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('s' | '>') | KeyCode::Tab => self.shift_sort(1),
            KeyCode::Char('S' | '<') | KeyCode::BackTab => self.shift_sort(self.columns.len()),
            KeyCode::Char('r') => self.rearrange(|view| view.is_reversed ^= true),
            KeyCode::Char('f') => self.rearrange(|view| view.is_flat ^= true),
            KeyCode::Up | KeyCode::Char('k') => self.go(self.cursor.saturating_sub(1)),
            KeyCode::Down | KeyCode::Char('j') => self.go(self.cursor + 1),
            KeyCode::PageUp => self.go(self.cursor.saturating_sub(self.page)),
            KeyCode::PageDown => self.go(self.cursor + self.page),
            KeyCode::Home | KeyCode::Char('g') => (self.cursor, self.followed) = (0, None),
            KeyCode::End | KeyCode::Char('G') => self.go(usize::MAX),
            KeyCode::Left | KeyCode::Char('h') => self.fold(Some(false)),
            KeyCode::Right | KeyCode::Char('l') => self.fold(Some(true)),
            KeyCode::Enter | KeyCode::Char(' ') => self.fold(None),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn rearrange(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        (self.cursor, self.followed, self.is_stale) = (0, None, true);
    }

    fn shift_sort(&mut self, by: usize) {
        let place = (self.sorted_by.map_or(0, |it| it + 1) + by) % (self.columns.len() + 1);
        self.rearrange(|view| view.sorted_by = place.checked_sub(1));
    }

    fn go(&mut self, line: usize) {
        self.refresh();
        self.cursor = line.min(self.lines.len().saturating_sub(1));
        let line = self.lines.get(self.cursor);
        self.followed = line.map(|line| self.tree.nodes[line.node].name.clone());
    }

    /// Opens or shuts the class at the cursor. Shutting one that is not open goes to its parent.
    fn fold(&mut self, open: Option<bool>) {
        self.refresh();
        let Some(&line) = self.lines.get(self.cursor) else {
            return;
        };
        let node = &self.tree.nodes[line.node];
        if !node.below.is_empty() && open != Some(line.is_open) {
            if !self.toggled.remove(&node.name) {
                self.toggled.insert(node.name.clone());
            }
            self.followed = Some(node.name.clone());
        } else if let (Some(false), Some(parent)) = (open, node.parent) {
            self.followed = Some(self.tree.nodes[parent].name.clone());
        }
        self.is_stale = true;
    }

    fn refresh(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let (nodes, found, mut lines) = (&self.tree.nodes, self.found(), Vec::new());
        if self.is_flat {
            let leaves = (0..nodes.len()).filter(|&at| nodes[at].below.is_empty());
            let line = |node| Line {
                node,
                depth: 0,
                goes_on: 0,
                is_open: false,
            };
            lines.extend(self.sorted(leaves, &found).into_iter().map(line));
        } else {
            self.list(0..nodes.len(), (0, 0), &found, &mut lines);
        }
        let is_followed = |name| lines.iter().position(|it| &nodes[it.node].name == name);
        let cursor = self.followed.as_ref().and_then(is_followed);
        self.cursor = (cursor.unwrap_or(self.cursor)).min(lines.len().saturating_sub(1));
        self.lines = lines;
    }

    /// How each class stands to the search.
    fn found(&self) -> Vec<Found> {
        let (nodes, search) = (&self.tree.nodes, self.search.to_lowercase());
        if search.is_empty() {
            return vec![Found::Within; nodes.len()];
        }
        let mut found = vec![Found::Not; nodes.len()];
        for (index, node) in nodes.iter().enumerate() {
            let is_within = node.parent.is_some_and(|it| found[it] == Found::Within);
            if is_within || node.folded().contains(&search) {
                found[index] = Found::Within;
                let mut above = node.parent;
                while let Some(parent) = above.filter(|&it| found[it] == Found::Not) {
                    (found[parent], above) = (Found::Above, nodes[parent].parent);
                }
            }
        }
        found
    }

    fn sorted(&self, classes: impl Iterator<Item = usize>, found: &[Found]) -> Vec<usize> {
        let nodes = &self.tree.nodes;
        let mut classes = Vec::from_iter(classes.filter(|&at| found[at] != Found::Not));
        match self.sorted_by.and_then(|column| self.columns.get(column)) {
            Some(&(it, way)) => classes.sort_by_cached_key(|&at| Reverse(it.of(&nodes[at], way))),
            None => classes.sort_by_cached_key(|&at| nodes[at].folded()),
        }
        if self.is_reversed {
            classes.reverse();
        }
        classes
    }

    fn list(&self, range: Range<usize>, above: (u32, u32), found: &[Found], lines: &mut Vec<Line>) {
        let (siblings, (depth, levels)) = (self.sorted(self.tree.children(range), found), above);
        for (place, &index) in siblings.iter().enumerate() {
            let node = &self.tree.nodes[index];
            let goes_on = levels | u32::from(place + 1 < siblings.len()).wrapping_shl(depth);
            let is_open = !node.below.is_empty()
                && (found[index] == Found::Above
                    || self.starts_open != self.toggled.contains(&node.name));
            lines.push(Line {
                node: index,
                depth,
                goes_on,
                is_open,
            });
            if is_open {
                self.list(node.below.clone(), (depth + 1, goes_on), found, lines);
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Not,
    /// It lies above a class that matches.
    Above,
    /// It matches, or lies below one that does.
    Within,
}

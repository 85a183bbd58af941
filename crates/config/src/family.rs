//! Resolves the names of parents.

use std::cell::OnceCell;
use std::collections::HashMap;

use crate::class::Classes;
use crate::source::{Problem, Source};
use crate::spelling;

/// Who is whose child, among the declared classes.
pub(crate) struct Family<'a> {
    pub classes: &'a Classes,
    pub by_name: HashMap<&'a str, u32>,
    /// By name in lower case, or `None` where two names fall together. Made only if it is needed.
    by_folded_name: OnceCell<HashMap<String, Option<u32>>>,
    /// The top's first child, then each class's.
    first_child: Vec<Option<u32>>,
    next_sibling: Vec<Option<u32>>,
}

impl<'a> Family<'a> {
    pub fn new(classes: &'a Classes, source: &Source) -> Result<Self, Problem> {
        let count = classes.list.len();
        let mut family = Self {
            classes,
            by_name: HashMap::with_capacity(count),
            by_folded_name: OnceCell::new(),
            first_child: vec![None; count + 1],
            next_sibling: vec![None; count],
        };
        for ((index, name), class) in (0..).zip(classes.names.iter()).zip(&classes.list) {
            if let Some(first) = family.by_name.insert(name, index) {
                let line = source.line(classes.list[first as usize].name_at);
                let message = format!("there is already a class `{name}`, on line {line}");
                return Err(Problem::new(class.name_at, message));
            }
        }
        for index in (0..count).rev() {
            let first = Self::slot(family.parent(index)?);
            family.next_sibling[index] = family.first_child[first].replace(index as u32);
        }
        Ok(family)
    }

    fn slot(parent: Option<u32>) -> usize {
        parent.map_or(0, |parent| parent as usize + 1)
    }

    /// The class of exactly this name, or else the only one that differs in letter case.
    fn find(&self, name: &str) -> Option<u32> {
        self.by_name.get(name).copied().or_else(|| {
            let folded = self.by_folded_name.get_or_init(|| {
                let mut folded = HashMap::new();
                for (index, name) in (0..).zip(self.classes.names.iter()) {
                    folded
                        .entry(name.to_lowercase())
                        .and_modify(|only| *only = None)
                        .or_insert(Some(index));
                }
                folded
            });
            *folded.get(&name.to_lowercase())?
        })
    }

    fn parent(&self, class: usize) -> Result<Option<u32>, Problem> {
        let Some(at) = self.classes.list[class].parent_at else {
            return Ok(None);
        };
        let name = self.classes.parents.at(class);
        self.find(name).map(Some).ok_or_else(|| {
            let own = self.classes.names.at(class);
            let others = self.classes.names.iter().filter(|&other| other != own);
            let advice = match spelling::nearest(name, others) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "declare it, or leave `parent` out for a class at the top".into(),
            };
            Problem::new(at, format!("there is no class `{name}`: {advice}"))
        })
    }

    pub fn children(&self, parent: Option<u32>) -> impl Iterator<Item = u32> {
        let first = self.first_child[Self::slot(parent)];
        std::iter::successors(first, |&child| self.next_sibling[child as usize])
    }

    /// The mistake above a class that does not hang from the top.
    pub fn circle(&self, mut class: usize) -> Problem {
        let mut seen = vec![false; self.classes.list.len()];
        while !std::mem::replace(&mut seen[class], true) {
            class = self
                .find(self.classes.parents.at(class))
                .map_or(class, |parent| parent as usize);
        }
        Problem {
            at: self.classes.list[class].parent_at,
            message: format!(
                "`{}` is its own ancestor: parents go in a circle",
                self.classes.names.at(class)
            ),
        }
    }
}

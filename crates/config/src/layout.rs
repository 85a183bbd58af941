//! Gives every class its id, depth first, and adds those that exist unasked.

use std::collections::HashMap;

use fairwire_sched::{ClassId, MAX_CLASSES, MAX_DEPTH};

use crate::class::{self, Classes};
use crate::names::Names;
use crate::source::{Problem, Source};
use crate::spelling;

/// How deep a file may nest classes: the scheduler's limit, less a level for a parent's own leaf.
const MAX_NESTING: usize = MAX_DEPTH - 1;

/// A class in the tree.
pub(crate) struct Node {
    pub parent: Option<ClassId>,
    /// Its index among the declared classes. `None` for a built-in one.
    pub declared: Option<u32>,
    /// Where a packet that goes no deeper is queued: here, or in this parent's own leaf.
    pub leaf: ClassId,
}

pub(crate) struct Layout {
    /// By id.
    pub nodes: Vec<Node>,
    pub names: Names,
    /// The id of each declared class.
    pub ids: Vec<ClassId>,
    /// The leaf of what matches nothing.
    pub default: ClassId,
    pub control: ClassId,
}

impl Layout {
    pub fn new(classes: &Classes, source: &Source) -> Result<Self, Problem> {
        let family = Family::new(classes, source)?;
        let mut layout = Self {
            nodes: Vec::with_capacity(classes.list.len() + 2),
            names: Names::default(),
            ids: vec![UNPLACED; classes.list.len()],
            default: UNPLACED,
            control: UNPLACED,
        };
        layout.place_children(&family, None, 1)?;
        if let Some(stray) = layout.ids.iter().position(|&id| id == UNPLACED) {
            return Err(family.circle(stray));
        }
        layout.default = match family.by_name.get(Names::DEFAULT) {
            Some(&declared) => layout.nodes[layout.ids[declared as usize].index()].leaf,
            None => layout.add_built_in(&family, Names::DEFAULT, None)?,
        };
        layout.control = layout.add_built_in(&family, Names::CONTROL, None)?;
        if layout.nodes.len() > MAX_CLASSES {
            return Err(Problem::of_file(class::too_many()));
        }
        Ok(layout)
    }

    /// Whether any class has this one for its parent. Its first child would come right after it.
    pub fn has_children(&self, class: ClassId) -> bool {
        let next = self.nodes.get(class.index() + 1);
        next.is_some_and(|next| next.parent == Some(class))
    }

    fn place_children(
        &mut self,
        family: &Family<'_>,
        parent: Option<u32>,
        depth: usize,
    ) -> Result<(), Problem> {
        let parent_id = parent.map(|parent| self.ids[parent as usize]);
        for child in family.children(parent) {
            let (class, name) = (
                &family.classes.list[child as usize],
                family.classes.names.at(child as usize),
            );
            if depth > MAX_NESTING {
                let message =
                    format!("`{name}` is too deep: classes nest at most {MAX_NESTING} levels");
                return Err(Problem::new(
                    class.parent_at.unwrap_or(class.name_at),
                    message,
                ));
            }
            let id = self.add(name, parent_id, Some(child));
            self.ids[child as usize] = id;
            self.place_children(family, Some(child), depth + 1)?;
            if self.has_children(id) && (class.has_rules || name == Names::DEFAULT) {
                let own = format!("{name}/{}", Names::DEFAULT);
                self.nodes[id.index()].leaf = self.add_built_in(family, &own, Some(id))?;
            }
        }
        Ok(())
    }

    fn add_built_in(
        &mut self,
        family: &Family<'_>,
        name: &str,
        parent: Option<ClassId>,
    ) -> Result<ClassId, Problem> {
        match family.by_name.get(name) {
            None => Ok(self.add(name, parent, None)),
            Some(&taken) => Err(Problem::new(
                family.classes.list[taken as usize].name_at,
                format!("`{name}` is the name of a built-in class: choose another"),
            )),
        }
    }

    fn add(&mut self, name: &str, parent: Option<ClassId>, declared: Option<u32>) -> ClassId {
        let leaf = ClassId(self.nodes.len() as u32);
        self.names.push(name);
        self.nodes.push(Node {
            parent,
            declared,
            leaf,
        });
        leaf
    }
}

const UNPLACED: ClassId = ClassId(u32::MAX);

/// Who is whose child, among the declared classes.
struct Family<'a> {
    classes: &'a Classes,
    by_name: HashMap<&'a str, u32>,
    /// The top's first child, then each class's.
    first_child: Vec<Option<u32>>,
    next_sibling: Vec<Option<u32>>,
}

impl<'a> Family<'a> {
    fn new(classes: &'a Classes, source: &Source) -> Result<Self, Problem> {
        let count = classes.list.len();
        let mut family = Self {
            classes,
            by_name: HashMap::with_capacity(count),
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

    fn parent(&self, class: usize) -> Result<Option<u32>, Problem> {
        let Some(at) = self.classes.list[class].parent_at else {
            return Ok(None);
        };
        let name = self.classes.parents.at(class);
        self.by_name
            .get(name)
            .map(|&parent| Some(parent))
            .ok_or_else(|| {
                let own = self.classes.names.at(class);
                let others = self.classes.names.iter().filter(|&other| other != own);
                let advice = match spelling::nearest(name, others) {
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => "declare it, or leave `parent` out for a class at the top".into(),
                };
                Problem::new(at, format!("there is no class `{name}`: {advice}"))
            })
    }

    fn children(&self, parent: Option<u32>) -> impl Iterator<Item = u32> {
        let first = self.first_child[Self::slot(parent)];
        std::iter::successors(first, |&child| self.next_sibling[child as usize])
    }

    /// The mistake above a class that does not hang from the top.
    fn circle(&self, mut class: usize) -> Problem {
        let mut seen = vec![false; self.classes.list.len()];
        while !std::mem::replace(&mut seen[class], true) {
            class = self.by_name[self.classes.parents.at(class)] as usize;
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

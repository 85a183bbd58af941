//! Gives every class its id, depth first, and adds those that exist unasked.

use fairwire_sched::{ClassId, MAX_CLASSES, MAX_DEPTH};

use crate::class::{self, Classes};
use crate::family::Family;
use crate::names::Names;
use crate::source::{Problem, Source};

/// How deep a file may nest classes: the scheduler's limit, less a level for a parent's own leaf.
pub(crate) const MAX_NESTING: usize = MAX_DEPTH - 1;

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
            if class.weight.is_none() && !self.has_children(id) {
                let message = format!("`{name}` weighs as its children do, but it has none");
                return Err(Problem::new(class.name_at, message));
            }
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

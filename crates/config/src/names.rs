//! The names of classes.

use fairwire_sched::ClassId;

/// Names by class id, in one allocation.
#[derive(Clone, Debug, Default)]
pub struct Names {
    text: String,
    ends: Vec<usize>,
}

impl Names {
    /// The class of what matches no rule.
    pub const DEFAULT: &str = "default";
    /// The class of the link's control traffic.
    pub const CONTROL: &str = "(control)";

    /// The name of a class. It holds no control character.
    ///
    /// # Panics
    ///
    /// If there is no such class.
    pub fn get(&self, class: ClassId) -> &str {
        self.at(class.index())
    }

    /// The class with this name. It looks through them all.
    pub fn find(&self, name: &str) -> Option<ClassId> {
        self.iter()
            .position(|other| other == name)
            .map(|index| ClassId(index as u32))
    }

    /// Every name, in the order of the ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        (0..self.ends.len()).map(|index| self.at(index))
    }

    pub(crate) fn at(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[index]]
    }

    pub(crate) fn push(&mut self, name: &str) {
        self.text.push_str(name);
        self.ends.push(self.text.len());
    }
}

//! What an import has to say, once for each kind of thing.

use std::collections::HashMap;

use crate::source::{Diagnostic, Problem, Source};

const MAX_KINDS: usize = 100;

#[derive(Default)]
pub(super) struct Notes {
    /// The first note of each kind, and how many followed it.
    kinds: HashMap<String, (Problem, usize)>,
}

impl Notes {
    pub fn add(&mut self, kind: &str, at: impl Into<Option<u32>>, text: impl FnOnce() -> String) {
        if let Some((_, more)) = self.kinds.get_mut(kind) {
            *more += 1;
        } else if self.kinds.len() < MAX_KINDS {
            let (at, message) = (at.into(), text());
            self.kinds.insert(kind.into(), (Problem { at, message }, 0));
        }
    }

    /// A note whose text is the same each time.
    pub fn say(&mut self, at: impl Into<Option<u32>>, text: &str) {
        self.add(text, at, || text.into());
    }

    /// In the file's order.
    pub fn finish(self, source: &Source) -> Vec<Diagnostic> {
        let mut notes: Vec<_> = self.kinds.into_values().collect();
        notes.sort_by(|(a, _), (b, _)| (a.at, &a.message).cmp(&(b.at, &b.message)));
        let counted = |(mut note, more): (Problem, usize)| {
            if more > 0 {
                note.message += &format!(" (and {more} more like it)");
            }
            source.diagnose(note)
        };
        notes.into_iter().map(counted).collect()
    }
}

//! Reads the whole file into declarations.

use toml::de::DeTable;

use crate::batches::{Batch, Batches};
use crate::class::Classes;
use crate::link::LinkDraft;
use crate::rule::Rules;
use crate::source::Problem;
use crate::value::{Keys, Value};
use crate::warnings::Warnings;

const KEYS: Keys<2> = Keys {
    table: "the file",
    known: ["link", "class"],
    synonyms: &[
        ("classes", "[[class]]"),
        ("rate", "[link]` above `rate"),
        ("between", "[link]` above `between"),
    ],
    unsupported: &[],
};

/// What the file says, each part valid by itself.
#[derive(Default)]
pub(crate) struct Draft {
    pub link: LinkDraft,
    pub classes: Classes,
    pub rules: Rules,
    pub warnings: Warnings,
}

impl Draft {
    pub fn read(text: &str) -> Result<Self, Problem> {
        let mut draft = Self::default();
        Batches::new(text).try_for_each(|batch| draft.read_batch(&batch))?;
        Ok(draft)
    }

    fn read_batch(&mut self, batch: &Batch<'_>) -> Result<(), Problem> {
        let document = DeTable::parse(&batch.text).map_err(|error| Problem {
            at: error.span().map(|span| batch.base + span.start as u32),
            message: format!("not valid TOML: {}", error.message()),
        })?;
        let mut tables = Vec::new();
        for (at, value) in Value::entries(document.get_ref(), batch.base) {
            let is_link = KEYS.known[KEYS.find(value.key(), at)?] == "link";
            tables.extend(value.items().map(|table| (table, is_link)));
        }
        // Keys come sorted by name, but order decides ties, and which mistake is shown.
        tables.sort_by_key(|(table, _)| table.at());
        for (table, is_link) in tables {
            if is_link {
                self.link.read(table)?;
            } else if let Some(rules) = self.classes.read(table)? {
                let class = self.classes.list.len() as u32 - 1;
                self.rules.read(class, rules, &mut self.warnings)?;
            }
        }
        Ok(())
    }
}

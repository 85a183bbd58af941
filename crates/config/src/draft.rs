//! Reads the whole file into declarations.

use crate::batches;
use crate::class::Classes;
use crate::clients::ClientsDraft;
use crate::document::Document;
use crate::link::LinkDraft;
use crate::metrics::Metrics;
use crate::rule::Rules;
use crate::source::Problem;
use crate::value::{Keys, Value};
use crate::warnings::Warnings;

const KEYS: Keys<4> = Keys {
    table: "the file",
    known: ["link", "class", "clients", "metrics"],
    synonyms: &[
        ("classes", "[[class]]"),
        ("prometheus", "[metrics]"),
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
    pub clients: ClientsDraft,
    pub metrics: Option<Metrics>,
    pub rules: Rules,
    pub warnings: Warnings,
}

impl Draft {
    pub fn read(text: &str) -> Result<Self, Problem> {
        let mut draft = Self::default();
        let mut document = Document::new(text);
        batches::for_each(text, |tokens| {
            document.parse(tokens)?;
            draft.read_batch(&document)
        })?;
        Ok(draft)
    }

    fn read_batch(&mut self, document: &Document<'_>) -> Result<(), Problem> {
        for node in document.top() {
            let (key, value) = Value::entry(document, node, &KEYS)?;
            for table in value.items() {
                if KEYS.known[key] == "link" {
                    self.link.read(table)?;
                } else if KEYS.known[key] == "clients" {
                    self.clients.read(table)?;
                } else if KEYS.known[key] == "metrics" {
                    if self.metrics.replace(Metrics::read(table)?).is_some() {
                        return Err(value.repeated());
                    }
                } else if let Some(rules) = self.classes.read(table)? {
                    let class = self.classes.list.len() as u32 - 1;
                    self.rules.read(class, rules, &mut self.warnings)?;
                }
            }
        }
        Ok(())
    }
}

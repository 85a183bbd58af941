//! Reads a simple command: its assignments, words and redirections.

use super::cursor::{Cursor, ends_a_word};
use super::syntax::{Assignment, Part, Simple, Word, name_length};
use super::word::Context;
use crate::source::Problem;

/// How far to look for the `]=` of an assignment to an element.
const LONGEST_INDEX: usize = 256;
const REDIRECTIONS: [&str; 12] = [
    "<<<", "<<-", "<<", "&>>", "&>", ">>", ">&", ">|", "<&", "<>", ">", "<",
];
pub(super) const DECLARERS: [&str; 5] = ["local", "export", "readonly", "declare", "typeset"];

impl Cursor<'_> {
    pub(super) fn simple(&mut self) -> Result<Simple, Problem> {
        let (before, mut simple) = (self.rest().len(), Simple::default());
        simple.at = self.at();
        loop {
            self.blanks();
            if self.redirection(&mut simple)? {
                continue;
            }
            if self.peek().is_none_or(ends_a_word) {
                break;
            }
            let name = simple.words.first().map(Word::literal);
            let assigns =
                name.is_none_or(|name| name.is_some_and(|name| DECLARERS.contains(&name)));
            match if assigns { self.assignment()? } else { None } {
                Some(assignment) => simple.assignments.push(assignment),
                None => simple.words.push(self.word(Context::Command)?),
            }
        }
        if self.rest().len() == before || self.peek() == Some('(') {
            return Err(self.unexpected("a word"));
        }
        Ok(simple)
    }

    fn assignment(&mut self) -> Result<Option<Assignment>, Problem> {
        let length = name_length(self.rest());
        let after = &self.rest()[length..];
        let near = &after[..after.floor_char_boundary(LONGEST_INDEX)];
        let first_word = near.split(char::is_whitespace).next().unwrap_or_default();
        let is_indexed = after.starts_with('[') && first_word.contains("]=");
        if length == 0 || !(is_indexed || after.starts_with('=') || after.starts_with("+=")) {
            return Ok(None);
        }
        let name = self.take(length).into();
        let index = self.eat("[").then(|| self.enclosed(']')).transpose()?;
        let appends = self.eat("+");
        self.eat("=");
        let is_array = self.eat("(");
        let words = match is_array {
            true => self
                .words(Self::breaks)
                .and_then(|words| self.expect(")").and(Ok(words)))?,
            false => vec![self.word(Context::Command)?],
        };
        Ok(Some(Assignment {
            name,
            index,
            appends,
            is_array,
            words,
        }))
    }

    pub(super) fn redirection(&mut self, simple: &mut Simple) -> Result<bool, Problem> {
        let after = self.rest().trim_start_matches(|c: char| c.is_ascii_digit());
        let Some(operator) = REDIRECTIONS
            .into_iter()
            .find(|text| after.starts_with(text))
        else {
            return Ok(false);
        };
        let descriptor = self.take(self.rest().len() - after.len());
        self.eat(operator);
        // A process in place of a file: `<(command)`.
        if self.eat("(") {
            return self.list_until(")").map(|_| true);
        }
        self.blanks();
        if self.rest().starts_with("<(") || self.rest().starts_with(">(") {
            return Ok(true);
        }
        let target = self.needed_word()?;
        match (operator, &target.parts[..]) {
            ("<<<", _) => simple.input = Some(vec![target]),
            ("<<" | "<<-", [(Part::Text(last), is_quoted)]) => {
                simple.input = Some(self.document(last, *is_quoted));
            }
            ("<<" | "<<-", _) => {
                return Err(Problem::new(
                    target.at,
                    "end a here-document with a plain word",
                ));
            }
            _ => simple.is_redirected |= operator.contains('>') && matches!(descriptor, "" | "1"),
        }
        Ok(true)
    }
}

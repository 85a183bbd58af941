//! A place in a script's text: spaces, comments, line breaks and here-documents.

use super::syntax::Word;
use super::word::Context;
use crate::source::Problem;

const MAX_NESTING: usize = 48;

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    /// Where messages point if the text is not the file's own, as for `eval`.
    origin: Option<u32>,
    depth: usize,
    /// The line break that here-documents follow, and where they end.
    documents: Option<(usize, usize)>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, origin: Option<u32>) -> Self {
        Self {
            text,
            offset: 0,
            origin,
            depth: 0,
            documents: None,
        }
    }

    pub fn at(&self) -> u32 {
        self.origin.unwrap_or(self.offset as u32)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn take(&mut self, length: usize) -> &'a str {
        let taken = &self.rest()[..length];
        self.offset += length;
        taken
    }

    /// Takes the next `length` bytes, as a text of their own.
    pub fn split_off(&mut self, length: usize) -> Self {
        let inner = Self {
            text: &self.text[..self.offset + length],
            documents: None,
            ..*self
        };
        self.offset += length;
        inner
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.rest().starts_with(text);
        self.offset += if found { text.len() } else { 0 };
        found
    }

    /// Whether the next word is exactly this.
    pub fn is_at(&self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after.is_some_and(|after| after.chars().next().is_none_or(ends_a_word))
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.is_at(keyword) && self.eat(keyword)
    }

    /// Takes a backslash and the end of its line. Pasted scripts often have spaces between the two.
    pub fn eat_continuation(&mut self) -> bool {
        let after = self.rest().strip_prefix('\\');
        let next = after.and_then(|after| after.trim_start_matches(is_blank).strip_prefix('\n'));
        next.inspect(|next| self.offset = self.text.len() - next.len())
            .is_some()
    }

    /// Passes spaces, continuations and a comment.
    pub fn blanks(&mut self) {
        loop {
            self.offset = self.text.len() - self.rest().trim_start_matches(is_blank).len();
            if !self.eat_continuation() {
                break;
            }
        }
        if self.rest().starts_with('#') {
            self.offset += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Passes line breaks as well.
    pub fn breaks(&mut self) {
        self.blanks();
        while self.eat("\n") {
            if let Some((_, end)) = self.documents.take_if(|(start, _)| *start < self.offset) {
                self.offset = self.offset.max(end);
            }
            self.blanks();
        }
    }

    /// Reads ahead to the lines of a here-document. [`Self::breaks`] then jumps over them.
    pub fn document(&mut self, last: &str, is_literal: bool) -> Vec<Word> {
        let (start, from) = self.documents.unwrap_or_else(|| {
            let mut breaks = self
                .rest()
                .match_indices('\n')
                .map(|(at, _)| self.offset + at);
            let start = breaks.find(|&at| !self.text[..at].trim_end_matches('\r').ends_with('\\'));
            start.map_or((self.text.len(), self.text.len()), |start| {
                (start, start + 1)
            })
        });
        let mut body = Self {
            offset: from,
            ..*self
        };
        let mut lines = Vec::new();
        while let Some(text) = body.rest().split_inclusive('\n').next() {
            let mut line = body.split_off(text.len());
            if text.trim() == last {
                break;
            }
            // A substitution that spans lines is text here. If tc is given it, tc refuses it.
            let expanded = (!is_literal).then(|| line.clone().word(Context::Document).ok());
            lines.push(
                expanded
                    .flatten()
                    .unwrap_or_else(|| line.quoted(text.len())),
            );
        }
        self.documents = Some((start, body.offset));
        lines
    }

    /// Reads something that may hold more of its kind.
    pub fn nested<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        if self.depth == MAX_NESTING {
            return Err(self.problem(format!("the script nests more than {MAX_NESTING} deep")));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.at(), message)
    }
}

pub(super) fn is_blank(c: char) -> bool {
    c != '\n' && c.is_whitespace()
}

pub(super) fn ends_a_word(c: char) -> bool {
    matches!(c, ';' | '&' | '|' | '<' | '>' | '(' | ')') || c.is_whitespace()
}

//! Reads a word: its quotes, variables and substitutions.

use super::cursor::{Cursor, ends_a_word};
use super::syntax::{Parameter, Part, Word, name_length};
use crate::source::Problem;

const OPERATORS: [&str; 12] = [
    ":-", ":=", ":+", ":?", "-", "=", "+", "?", "##", "#", "%%", "%",
];

/// What ends a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Context {
    /// A space or an operator.
    Command,
    /// A double quote.
    Quotes,
    /// This character.
    Until(char),
    /// The end of the text.
    Document,
}

impl Context {
    fn ends_at(self, c: char) -> bool {
        match self {
            Self::Command => ends_a_word(c),
            Self::Quotes => c == '"',
            Self::Until(last) => c == last,
            Self::Document => false,
        }
    }
}

impl Cursor<'_> {
    pub fn word(&mut self, context: Context) -> Result<Word, Problem> {
        let mut word = Word {
            at: self.at(),
            parts: Vec::with_capacity(1),
        };
        self.nested(|cursor| cursor.parts(context, &mut word))?;
        Ok(word)
    }

    /// The next `length` bytes, just as they are.
    pub fn quoted(&mut self, length: usize) -> Word {
        Word {
            at: self.at(),
            parts: vec![(Part::Text(self.take(length).into()), true)],
        }
    }

    /// What stands between `((`, which is behind the cursor, and its `))`.
    pub fn double_parentheses(&mut self) -> Result<Self, Problem> {
        let mut depth = 2;
        let end = self.rest().bytes().position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        let end = end.filter(|&end| self.rest()[..end].ends_with(')'));
        let end = end.ok_or_else(|| self.problem("this `((` has no `))`"))?;
        let inside = self.split_off(end - 1);
        self.take(2);
        Ok(inside)
    }

    fn parts(&mut self, context: Context, word: &mut Word) -> Result<(), Problem> {
        let is_quoted = matches!(context, Context::Quotes | Context::Document);
        while let Some(c) = self.peek().filter(|&c| !context.ends_at(c)) {
            let at = self.at();
            let unclosed = || Problem::new(at, format!("this `{c}` is never closed"));
            if self.eat_continuation() {
                continue;
            }
            match c {
                '\\' => self.escape(is_quoted, word),
                '\'' if !is_quoted => {
                    self.take(1);
                    let length = self.rest().find('\'').ok_or_else(unclosed)?;
                    word.push(&self.take(length + 1)[..length], true);
                }
                '"' if !is_quoted => {
                    self.take(1);
                    if self.peek() == Some('"') {
                        word.push("", true);
                    }
                    self.parts(Context::Quotes, word)?;
                    self.eat("\"").then_some(()).ok_or_else(unclosed)?;
                }
                '`' => {
                    self.take(1);
                    let mut ticks = self.rest().match_indices('`').map(|(at, _)| at);
                    let length = ticks.find(|&at| !self.rest()[..at].ends_with('\\'));
                    let command = self.split_off(length.ok_or_else(unclosed)?).script()?;
                    self.take(1);
                    word.parts.push((Part::Output(command.into()), is_quoted));
                }
                '$' => {
                    self.take(1);
                    word.parts.push((self.dollar()?, is_quoted));
                }
                _ => {
                    let is_special = |c| "\\'\"`$".contains(c) || context.ends_at(c);
                    let (first, rest) = (c.len_utf8(), self.rest());
                    let end = rest[first..]
                        .find(is_special)
                        .map_or(rest.len(), |at| first + at);
                    word.push(self.take(end), is_quoted);
                }
            }
        }
        Ok(())
    }

    fn escape(&mut self, is_quoted: bool, word: &mut Word) {
        self.take(1);
        match self.peek().filter(|&c| !is_quoted || "$`\"\\".contains(c)) {
            Some(c) => word.push(self.take(c.len_utf8()), true),
            None => word.push("\\", true),
        }
    }

    /// What follows a `$`.
    fn dollar(&mut self) -> Result<Part, Problem> {
        if self.eat("((") {
            let expression = self.double_parentheses()?.word(Context::Document)?;
            return Ok(Part::Arithmetic(expression));
        }
        if self.eat("[") {
            return Ok(Part::Arithmetic(self.enclosed(']')?));
        }
        if self.eat("(") {
            return Ok(Part::Output(self.list_until(")")?.into()));
        }
        let mut parameter = Parameter::default();
        if !self.eat("{") {
            parameter.name = self.parameter_name(1).into();
            return Ok(match parameter.name.is_empty() {
                true => Part::Text("$".into()),
                false => Part::Parameter(parameter.into()),
            });
        }
        if self.rest().starts_with(['#', '!']) && !self.rest()[1..].starts_with('}') {
            parameter.prefix = self.take(1).chars().next();
        }
        parameter.name = self.parameter_name(usize::MAX).into();
        if self.eat("[") {
            parameter.index = Some(self.enclosed(']')?);
        }
        if !self.eat("}") {
            let operator = OPERATORS.into_iter().find(|operator| self.eat(operator));
            parameter.operator = Some((operator.unwrap_or_default(), self.enclosed('}')?));
        }
        Ok(Part::Parameter(parameter.into()))
    }

    fn parameter_name(&mut self, most_digits: usize) -> &str {
        let rest = self.rest();
        let digits = rest
            .bytes()
            .take(most_digits)
            .take_while(u8::is_ascii_digit);
        let is_sign = rest.starts_with(['@', '*', '#', '?', '$', '!', '-']);
        self.take(name_length(rest).max(digits.count()).max(is_sign.into()))
    }

    /// A word up to `last`, which it passes.
    pub fn enclosed(&mut self, last: char) -> Result<Word, Problem> {
        let word = self.word(Context::Until(last))?;
        match self.eat(last.encode_utf8(&mut [0; 4])) {
            true => Ok(word),
            false => Err(Problem::new(word.at, format!("a `{last}` is missing"))),
        }
    }
}

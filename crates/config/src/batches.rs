//! Cuts a file between classes into short TOML documents.
//!
//! A parsed TOML tree takes some twenty times the memory of its text. Parsed a batch at a time, it
//! stays in the processor's cache however many classes there are.

use std::borrow::Cow;

use toml_parser::Source;
use toml_parser::lexer::TokenKind::{
    Atom, BasicString, Comma, Comment, Equals, LeftCurlyBracket, LeftSquareBracket, LiteralString,
    Newline, RightCurlyBracket, RightSquareBracket, Whitespace,
};
use toml_parser::lexer::{Lexer, TokenKind};

/// A batch ends at the first class after this many bytes.
const BATCH_BYTES: usize = 2048;
const OPEN_LIST: &str = "class=[";

/// A document made of a part of the file.
pub(crate) struct Batch<'a> {
    pub text: Cow<'a, str>,
    /// What to add to an offset in `text` to get the offset in the file.
    pub base: u32,
}

/// Classes come as `[[class]]` tables, or in one list `class = [...]` as some programs write them.
/// A cut in such a list closes it, and the next batch opens it again.
pub(crate) struct Batches<'a> {
    text: &'a str,
    tokens: Lexer<'a>,
    /// Where the next batch starts, and whether that is inside the list.
    next: Option<(usize, bool)>,
    /// The first tokens of the statement at hand, and where it starts.
    opening: Vec<Word>,
    statement: usize,
    depth: usize,
    past_first_table: bool,
    in_list: bool,
}

#[derive(Clone, Copy)]
enum Word {
    Class,
    Other(TokenKind),
}

impl<'a> Batches<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            tokens: Source::new(text).lex(),
            next: Some((0, false)),
            opening: Vec::new(),
            statement: 0,
            depth: 0,
            past_first_table: false,
            in_list: false,
        }
    }

    /// The next place where a batch may end, and whether it is inside the list.
    fn boundary(&mut self) -> Option<(usize, bool)> {
        loop {
            let token = self.tokens.next()?;
            let (start, end) = (token.span().start(), token.span().end());
            match token.kind() {
                Whitespace | Comment => continue,
                Newline if self.depth == 0 => {
                    self.opening.clear();
                    self.in_list = false;
                    continue;
                }
                LeftSquareBracket | LeftCurlyBracket => self.depth += 1,
                RightSquareBracket | RightCurlyBracket => self.depth = self.depth.saturating_sub(1),
                Comma if self.in_list && self.depth == 1 => return Some((end, true)),
                _ => {}
            }
            if self.opening.len() < 4 && self.opens_class(token.kind(), start, end) {
                return Some((self.statement, false));
            }
        }
    }

    /// Adds a token to the statement's opening, and says whether that now reads `[[class]`.
    fn opens_class(&mut self, kind: TokenKind, start: usize, end: usize) -> bool {
        use Word::{Class, Other};

        let is_class = matches!(kind, Atom | BasicString | LiteralString)
            && self.text[start..end]
                .trim_matches(['"', '\''])
                .eq_ignore_ascii_case("class");
        if self.opening.is_empty() {
            self.statement = start;
            self.past_first_table |= kind == LeftSquareBracket;
        }
        self.opening
            .push(if is_class { Class } else { Other(kind) });
        if let [Class, Other(Equals), Other(LeftSquareBracket)] = self.opening[..] {
            self.in_list = !self.past_first_table;
        }
        matches!(
            self.opening[..],
            [
                Other(LeftSquareBracket),
                Other(LeftSquareBracket),
                Class,
                Other(RightSquareBracket)
            ]
        )
    }
}

impl<'a> Iterator for Batches<'a> {
    type Item = Batch<'a>;

    fn next(&mut self) -> Option<Batch<'a>> {
        let (start, reopens) = self.next?;
        self.next =
            std::iter::from_fn(|| self.boundary()).find(|&(end, _)| end >= start + BATCH_BYTES);
        let (end, closes) = self.next.unwrap_or((self.text.len(), false));
        let part = &self.text[start..end];
        let prefix = if reopens { OPEN_LIST } else { "" };
        Some(Batch {
            text: match (reopens, closes) {
                (false, false) => part.into(),
                _ => [prefix, part, if closes { "]" } else { "" }]
                    .concat()
                    .into(),
            },
            base: (start - prefix.len()) as u32,
        })
    }
}

//! A batch's tables and values, gathered from the TOML parser's events into one reused array.

use std::borrow::Cow;
use std::ops::Range;

use toml_parser::decoder::{Encoding, ScalarKind};
use toml_parser::lexer::Token;
use toml_parser::parser::{EventReceiver, ValidateWhitespace, parse_document};
use toml_parser::{ErrorSink, Expected, ParseError, Raw, Source, Span};

use crate::source::Problem;
use crate::spelling;

/// Both are far above what any valid file has. They bound the stack, and the search for a key.
const MAX_NESTING: usize = 16;
const MAX_KEYS: usize = 256;

/// The document itself. It is nobody's child, so its index also ends a chain.
const ROOT: usize = 0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Scalar(ScalarKind),
    /// Written whole, between brackets or braces. Nothing can be added later.
    List,
    InlineTable,
    /// Made by `[[key]]`.
    Tables,
    /// Made by `[key]`.
    Table,
    /// Only mentioned so far, on the way to another key.
    Implied,
}

pub(crate) struct Node<'a> {
    pub kind: Kind,
    /// Empty in a list.
    pub key: Cow<'a, str>,
    pub key_at: u32,
    /// A scalar, decoded.
    pub text: Cow<'a, str>,
    pub span: Range<u32>,
    /// How many children it has. They are chained from `first` by `next`.
    pub len: usize,
    first: usize,
    last: usize,
    next: usize,
}

impl<'a> Node<'a> {
    fn new(kind: Kind, (key, key_span): (Cow<'a, str>, Span), span: Span) -> Self {
        Self {
            kind,
            key,
            key_at: key_span.start() as u32,
            text: Cow::Borrowed(""),
            span: span.start() as u32..span.end() as u32,
            len: 0,
            first: ROOT,
            last: ROOT,
            next: ROOT,
        }
    }
}

#[derive(Default)]
pub(crate) struct Document<'a> {
    text: &'a str,
    nodes: Vec<Node<'a>>,
    /// The table of the last header, then the lists and inline tables that are open in it.
    open: Vec<usize>,
    /// The parts of the key that is being read.
    path: Vec<(Cow<'a, str>, Span)>,
    header: Span,
    problem: Option<Problem>,
}

impl<'a> Document<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }

    /// Replaces the content with that of `tokens`.
    pub fn parse(&mut self, tokens: &[Token]) -> Result<(), Problem> {
        self.nodes.clear();
        self.nodes
            .push(Node::new(Kind::Table, Default::default(), Span::default()));
        self.open.clear();
        let (source, mut error) = (Source::new(self.text), None);
        let mut validated = ValidateWhitespace::new(self, source);
        parse_document(tokens, &mut validated, &mut error);
        let problems = error
            .map(|error| describe(&error, self.text))
            .into_iter()
            .chain(self.problem.take());
        problems
            .min_by_key(|problem| problem.at)
            .map_or(Ok(()), Err)
    }

    /// The entries of the top table.
    pub fn top(&self) -> impl Iterator<Item = &Node<'a>> {
        self.children(&self.nodes[ROOT])
    }

    pub fn children(&self, parent: &Node<'_>) -> impl Iterator<Item = &Node<'a>> + use<'_, 'a> {
        self.chain(parent.first).map(|index| &self.nodes[index])
    }

    fn chain(&self, first: usize) -> impl Iterator<Item = usize> {
        let links = std::iter::successors(Some(first), |&index| Some(self.nodes[index].next));
        links.take_while(|&index| index != ROOT)
    }

    fn append(&mut self, parent: usize, node: Node<'a>) -> usize {
        let index = self.nodes.len();
        self.nodes.push(node);
        match std::mem::replace(&mut self.nodes[parent].last, index) {
            ROOT => self.nodes[parent].first = index,
            last => self.nodes[last].next = index,
        }
        self.nodes[parent].len += 1;
        index
    }

    /// Follows the pending key from `table`, and returns the node that it names, made if need be.
    fn enter(&mut self, mut table: usize, kind: Kind, span: Span) -> Result<usize, Problem> {
        let (parts, by_header) = (self.path.len(), matches!(kind, Kind::Table | Kind::Tables));
        for part in 0..parts {
            let (key, at) = std::mem::take(&mut self.path[part]);
            let wanted = if part + 1 == parts {
                kind
            } else {
                Kind::Implied
            };
            let refuse = |message| Err(Problem::new(at.start() as u32, message));
            let known = self
                .chain(self.nodes[table].first)
                .find(|&index| spelling::same(&self.nodes[index].key, &key));
            table = match known.map(|index| (index, self.nodes[index].kind, wanted)) {
                None if self.nodes[table].len == MAX_KEYS => {
                    return refuse(format!(
                        "no table takes {MAX_KEYS} keys: start each class with `[[class]]`"
                    ));
                }
                None => self.append(table, Node::new(wanted, (key, at), span)),
                Some((index, Kind::Tables, Kind::Implied)) if by_header => self.nodes[index].last,
                Some((index, Kind::Implied, Kind::Table)) => {
                    self.nodes[index].kind = Kind::Table;
                    index
                }
                Some(
                    (index, Kind::Implied | Kind::Table, Kind::Implied)
                    | (index, Kind::Tables, Kind::Tables),
                ) => index,
                Some((_, Kind::Table, Kind::Table | Kind::Tables)) if key == "class" => {
                    return refuse("start every class with `[[class]]`, in double brackets".into());
                }
                Some(_) => return refuse(format!("`{key}` is set twice")),
            };
        }
        Ok(table)
    }

    /// Adds a header's table or a value. After a mistake it goes where nothing will read it.
    fn add(&mut self, kind: Kind, span: Span) -> usize {
        let parent = self.open.last().copied().unwrap_or(ROOT);
        let element = |kind| Node::new(kind, Default::default(), span);
        if self.path.is_empty() {
            return self.append(parent, element(kind));
        }
        let entered = self.enter(parent, kind, span);
        self.path.clear();
        match entered {
            Ok(list) if kind == Kind::Tables => self.append(list, element(Kind::Table)),
            Ok(node) => node,
            Err(problem) => {
                self.problem.get_or_insert(problem);
                self.nodes.push(element(kind));
                self.nodes.len() - 1
            }
        }
    }

    /// False if the parser is to pass over what is inside.
    fn open(&mut self, kind: Kind, span: Span) -> bool {
        let node = self.add(kind, span);
        self.open.push(node);
        let fits = self.open.len() <= MAX_NESTING;
        if !fits && self.problem.is_none() {
            let message = format!("lists and tables nest more than {MAX_NESTING} deep");
            self.problem = Some(Problem::new(span.start() as u32, message));
        }
        fits
    }

    fn close(&mut self, span: Span) {
        if let Some(node) = self.open.pop() {
            self.nodes[node].span.end = span.end() as u32;
        }
    }

    fn start_header(&mut self, span: Span) {
        self.header = span;
        self.open.clear();
    }

    fn raw(&self, span: Span, encoding: Option<Encoding>) -> Raw<'a> {
        Raw::new_unchecked(
            self.text.get(span.start()..span.end()).unwrap_or_default(),
            encoding,
            span,
        )
    }
}

impl EventReceiver for Document<'_> {
    fn std_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.start_header(span);
    }

    fn std_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.open(Kind::Table, self.header.append(span));
    }

    fn array_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.start_header(span);
    }

    fn array_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.open(Kind::Tables, self.header.append(span));
    }

    fn inline_table_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.open(Kind::InlineTable, span)
    }

    fn inline_table_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.close(span);
    }

    fn array_open(&mut self, span: Span, _: &mut dyn ErrorSink) -> bool {
        self.open(Kind::List, span)
    }

    fn array_close(&mut self, span: Span, _: &mut dyn ErrorSink) {
        self.close(span);
    }

    fn simple_key(&mut self, span: Span, encoding: Option<Encoding>, error: &mut dyn ErrorSink) {
        let mut key = Cow::Borrowed("");
        self.raw(span, encoding).decode_key(&mut key, error);
        self.path.push((key, span));
    }

    fn scalar(&mut self, span: Span, encoding: Option<Encoding>, error: &mut dyn ErrorSink) {
        let mut text = Cow::Borrowed("");
        let kind = self.raw(span, encoding).decode_scalar(&mut text, error);
        let node = self.add(Kind::Scalar(kind), span);
        self.nodes[node].text = text;
    }
}

fn describe(error: &ParseError, text: &str) -> Problem {
    let name = |expected: &Expected| match expected {
        Expected::Literal("\n") => Some("a new line".to_owned()),
        Expected::Literal(text) => Some(format!("`{text}`")),
        Expected::Description(text) => Some((*text).to_owned()),
        _ => None,
    };
    let expected: Vec<String> = error
        .expected()
        .unwrap_or_default()
        .iter()
        .filter_map(name)
        .collect();
    let mut message = format!("not valid TOML: {}", error.description());
    if !expected.is_empty() {
        message = format!("{message}; expected {}", expected.join(" or "));
    }
    let at = error
        .unexpected()
        .or(error.context())
        .map(|span| span.start());
    let line = at
        .and_then(|at| text.get(at..)?.lines().next())
        .unwrap_or_default();
    if let Some(lookalike) = line.chars().find(|&c| is_lookalike(c)) {
        let code = u32::from(lookalike);
        message += &format!(
            ". This line has U+{code:04X}, which only looks like a space or a quote: type it again"
        );
    }
    Problem {
        at: at.map(|at| at as u32),
        message,
    }
}

/// What a web page or a word processor puts in place of a plain space or quotation mark.
fn is_lookalike(c: char) -> bool {
    !c.is_ascii() && c.is_whitespace()
        || matches!(c, '\u{200b}' | '\u{feff}' | '\u{2018}'..='\u{201e}')
}

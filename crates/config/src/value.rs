//! TOML values that know where they stand, read as the types that the file uses.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use toml_parser::decoder::{IntegerRadix, ScalarKind};

use crate::document::{Document, Kind, Node};
use crate::source::Problem;
use crate::spelling;

/// The keys of one kind of table.
pub(crate) struct Keys<const N: usize> {
    /// Completes "unknown key in ...".
    pub table: &'static str,
    pub known: [&'static str; N],
    /// What other shapers call some of them, and the key meant.
    pub synonyms: &'static [(&'static str, &'static str)],
    /// Keys that are refused, and what to do without them.
    pub unsupported: &'static [(&'static str, &'static str)],
}

impl<const N: usize> Keys<N> {
    /// The index in `known` of a key that stands at `at`.
    fn find(&self, key: &str, at: u32) -> Result<usize, Problem> {
        let index = self
            .known
            .iter()
            .position(|known| spelling::same(key, known));
        index.ok_or_else(|| Problem::new(at, self.refuse(key)))
    }

    #[cold]
    fn refuse(&self, key: &str) -> String {
        if let Some(instead) = spelling::lookup(key, self.unsupported) {
            return format!("`{key}` is not supported: {instead}");
        }
        let advice = match spelling::lookup(key, self.synonyms) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => spelling::advise(key, self.known.iter().copied()),
        };
        format!("unknown key `{key}` in {}: {advice}", self.table)
    }
}

const DIRECTIONS: Keys<2> = Keys {
    table: "a pair of rates",
    known: ["down", "up"],
    synonyms: &[("download", "down"), ("upload", "up")],
    unsupported: &[],
};

#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    document: &'a Document<'a>,
    node: &'a Node<'a>,
    /// Its own, or that of the list that it is in.
    key: &'a str,
}

impl<'a> Value<'a> {
    /// The value of a table's entry, with its key's index in `keys.known`.
    pub fn entry<const N: usize>(
        document: &'a Document<'a>,
        node: &'a Node<'a>,
        keys: &Keys<N>,
    ) -> Result<(usize, Self), Problem> {
        let key = &node.key;
        Ok((
            keys.find(key, node.key_at)?,
            Self {
                document,
                node,
                key,
            },
        ))
    }

    pub fn at(self) -> u32 {
        self.node.span.start
    }

    /// From the value's start to the end of the last thing in it.
    pub fn span(self) -> Range<u32> {
        let ends = self
            .document
            .children(self.node)
            .map(|child| child.span.end);
        self.at()..ends.fold(self.node.span.end, u32::max)
    }

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem::new(self.at(), message)
    }

    pub fn is_table(self) -> bool {
        matches!(
            self.node.kind,
            Kind::InlineTable | Kind::Table | Kind::Implied
        )
    }

    /// The values of a table, in the order of `keys.known`.
    pub fn fields<const N: usize>(self, keys: &Keys<N>) -> Result<[Option<Self>; N], Problem> {
        if !self.is_table() {
            return Err(self.mistyped(&format!("a table, with keys such as `{}`", keys.known[0])));
        }
        let mut fields = [None; N];
        for node in self.document.children(self.node) {
            let (index, value) = Self::entry(self.document, node, keys)?;
            fields[index] = Some(value);
        }
        Ok(fields)
    }

    pub fn repeated(self) -> Problem {
        Problem::new(self.node.key_at, format!("`{}` is set twice", self.key))
    }

    /// The elements of a list. Anything else is a list of one.
    pub fn items(self) -> impl Iterator<Item = Self> {
        let elements = self
            .document
            .children(self.node)
            .take_while(move |_| self.is_list());
        let nodes = elements.chain((!self.is_list()).then_some(self.node));
        nodes.map(move |node| Self { node, ..self })
    }

    /// How many items there are.
    pub fn count(self) -> usize {
        if self.is_list() { self.node.len } else { 1 }
    }

    fn is_list(self) -> bool {
        matches!(self.node.kind, Kind::List | Kind::Tables)
    }

    /// A string without the space around it, or a whole number in decimal.
    pub fn text(self) -> Result<Cow<'a, str>, Problem> {
        let text = self.node.text.trim();
        match self.node.kind {
            Kind::Scalar(ScalarKind::String | ScalarKind::Integer(IntegerRadix::Dec)) => {
                Ok(text.into())
            }
            Kind::Scalar(ScalarKind::Integer(radix)) => i64::from_str_radix(text, radix.value())
                .map(|number| number.to_string().into())
                .map_err(|_| self.problem("this number is too large")),
            _ => Err(self.mistyped("a string in quotes or a whole number")),
        }
    }

    pub fn parse<T>(self, read: impl FnOnce(&str) -> Result<T, String>) -> Result<T, Problem> {
        read(&self.text()?).map_err(|message| self.problem(message))
    }

    pub fn integer<T>(self, range: RangeInclusive<T>) -> Result<T, Problem>
    where
        T: std::str::FromStr + PartialOrd + Display,
    {
        let number = self.text().ok().and_then(|text| text.parse().ok());
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| {
                let (key, least, most) = (self.key, range.start(), range.end());
                self.problem(format!(
                    "`{key}` must be a whole number from {least} to {most}"
                ))
            })
    }

    /// One value for both directions, or `{ down, up }`, of which either may be missing.
    pub fn by_direction<T: Copy>(
        self,
        read: impl Fn(&str) -> Result<Option<T>, String>,
    ) -> Result<[Option<T>; 2], Problem> {
        if !self.is_table() {
            return Ok([self.parse(read)?; 2]);
        }
        let [down, up] = self.fields(&DIRECTIONS)?;
        let read = |value: Option<Self>| value.map_or(Ok(None), |value| value.parse(&read));
        Ok([read(down)?, read(up)?])
    }

    fn mistyped(self, expected: &str) -> Problem {
        let found = match self.node.kind {
            Kind::Scalar(ScalarKind::String) => "a string",
            Kind::Scalar(ScalarKind::Integer(_)) => "a number",
            Kind::Scalar(ScalarKind::Float) => "a fraction",
            Kind::Scalar(ScalarKind::Boolean(_)) => "true or false",
            Kind::Scalar(ScalarKind::DateTime) => "a date or time",
            Kind::List | Kind::Tables => "a list",
            Kind::InlineTable | Kind::Table | Kind::Implied => "a table",
        };
        self.problem(format!("`{}` takes {expected}, not {found}", self.key))
    }
}

/// Reads a value that may be absent.
pub(crate) fn optional<'a, T>(
    value: Option<Value<'a>>,
    read: impl FnOnce(Value<'a>) -> Result<T, Problem>,
) -> Result<Option<T>, Problem> {
    value.map(read).transpose()
}

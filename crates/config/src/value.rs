//! TOML values that know where they stand, read as the types that the file uses.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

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
    pub fn find(&self, key: &str, at: u32) -> Result<usize, Problem> {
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
    key: &'a str,
    node: &'a Spanned<DeValue<'a>>,
    base: u32,
}

impl<'a> Value<'a> {
    /// Each entry of a table, in a batch at `base`, with the offset of its key.
    pub fn entries(table: &'a DeTable<'a>, base: u32) -> impl Iterator<Item = (u32, Self)> {
        table.iter().map(move |(key, node)| {
            let at = base + key.span().start as u32;
            let key = key.get_ref();
            (at, Self { key, node, base })
        })
    }

    pub fn key(self) -> &'a str {
        self.key
    }

    pub fn at(self) -> u32 {
        self.base + self.node.span().start as u32
    }

    /// From the value's start to the end of the last thing in it.
    pub fn span(self) -> Range<u32> {
        let values = self
            .node
            .get_ref()
            .as_table()
            .into_iter()
            .flat_map(|table| table.values());
        let end = values.fold(self.node.span().end, |end, value| end.max(value.span().end));
        self.at()..self.base + end as u32
    }

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem::new(self.at(), message)
    }

    pub fn is_table(self) -> bool {
        self.node.get_ref().is_table()
    }

    /// The values of a table, in the order of `keys.known`.
    pub fn fields<const N: usize>(self, keys: &Keys<N>) -> Result<[Option<Self>; N], Problem> {
        let DeValue::Table(table) = self.node.get_ref() else {
            return Err(self.mistyped(&format!("a table, with keys such as `{}`", keys.known[0])));
        };
        let mut fields = [None::<Self>; N];
        for (at, value) in Self::entries(table, self.base) {
            if let Some(other) = fields[keys.find(value.key, at)?].replace(value) {
                return Err(std::cmp::max_by_key(value, other, |value| value.at()).repeated());
            }
        }
        Ok(fields)
    }

    pub fn repeated(self) -> Problem {
        self.problem(format!("`{}` is set twice", self.key))
    }

    /// The elements of a list. Anything else is a list of one.
    pub fn items(self) -> impl ExactSizeIterator<Item = Self> {
        let nodes = match self.node.get_ref() {
            DeValue::Array(nodes) => &nodes[..],
            _ => std::slice::from_ref(self.node),
        };
        nodes.iter().map(move |node| Self { node, ..self })
    }

    /// A string without the space around it, or a whole number in decimal.
    pub fn text(self) -> Result<Cow<'a, str>, Problem> {
        match self.node.get_ref() {
            DeValue::String(text) => Ok(text.trim().into()),
            DeValue::Integer(number) if number.radix() == 10 => Ok(number.as_str().into()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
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
        let found = match self.node.get_ref() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) => "a number",
            DeValue::Float(_) => "a fraction",
            DeValue::Boolean(_) => "true or false",
            DeValue::Datetime(_) => "a date or time",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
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

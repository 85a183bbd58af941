//! Rows in aligned columns. A row allocates nothing, and waits only as its text.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// The spaces between two columns.
const GAP: usize = 2;

/// One line of a table.
pub trait Row: Serialize {
    /// The columns' headings.
    const HEADINGS: &'static [&'static str];
    /// How many of the first columns hold words and align left. The rest align right.
    const LEFT: usize = 1;
    /// Adds the text under each heading, with no control character.
    fn cells(&self, cells: &mut Cells);
}

/// A table's text, until the columns' widths are known.
pub struct Cells {
    /// Every cell, with a tab after it.
    text: String,
    widths: Vec<usize>,
    column: usize,
}

impl Cells {
    pub fn add(&mut self, cell: impl Display) {
        let start = self.text.len();
        write!(self.text, "{cell}").expect("a string has room");
        let widest = &mut self.widths[self.column];
        *widest = width(&self.text[start..]).max(*widest);
        self.text.push('\t');
        self.column += 1;
    }

    pub fn extend(&mut self, cells: impl IntoIterator<Item = impl Display>) {
        cells.into_iter().for_each(|cell| self.add(cell));
    }

    /// Adds a cell, or `absent` if there is none.
    pub fn add_or(&mut self, cell: Option<impl Display>, absent: &str) {
        match cell {
            Some(cell) => self.add(cell),
            None => self.add(absent),
        }
    }

    /// Adds a class's name, set in by its depth.
    pub fn add_indented(&mut self, name: &str, depth: usize) {
        self.add(format_args!("{:indent$}{name}", "", indent = 2 * depth));
    }
}

pub fn write<R: Row>(out: &mut impl Write, rows: impl Iterator<Item = R>) -> io::Result<()> {
    let mut cells = Cells {
        text: String::new(),
        widths: vec![0; R::HEADINGS.len()],
        column: 0,
    };
    cells.extend(R::HEADINGS);
    for row in rows {
        assert_eq!(std::mem::take(&mut cells.column), R::HEADINGS.len());
        row.cells(&mut cells);
    }

    let mut rest = &cells.text[..];
    let mut line = Vec::new();
    while !rest.is_empty() {
        line.clear();
        let mut owed = 0;
        for (column, widest) in cells.widths.iter().enumerate() {
            let len = rest.bytes().take_while(|&byte| byte != b'\t').count();
            let cell = &rest[..len];
            rest = rest.get(len + 1..).unwrap_or_default();
            let padding = widest.saturating_sub(width(cell));
            let before = if column < R::LEFT { 0 } else { padding };
            line.resize(line.len() + owed + before, b' ');
            line.extend(cell.as_bytes());
            owed = padding - before + GAP;
        }
        line.push(b'\n');
        out.write_all(&line)?;
    }
    Ok(())
}

/// How many columns of a terminal the text takes.
fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

//! Results on standard output, as text or as one JSON object a line.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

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
    /// The text under each heading, with no control character.
    fn cells(&self) -> Vec<String>;
}

/// Where a command writes its results. Output is buffered until [`Report::flush`].
pub struct Report {
    out: BufWriter<Output>,
    json: bool,
}

impl Report {
    pub fn new(json: bool) -> Self {
        let output = Output {
            stdout: io::stdout(),
            closed: false,
        };
        Self {
            out: BufWriter::with_capacity(1 << 16, output),
            json,
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// Writes one result in either form.
    pub fn row(&mut self, row: &(impl Serialize + Display)) -> io::Result<()> {
        if self.json {
            self.object(row)
        } else {
            self.text(row)
        }
    }

    /// Writes a line for people, which JSON output leaves out.
    pub fn text(&mut self, line: impl Display) -> io::Result<()> {
        if self.json {
            return Ok(());
        }
        writeln!(self.out, "{line}")
    }

    /// Writes rows in aligned columns, or as JSON.
    pub fn table<R: Row>(&mut self, rows: &[R]) -> io::Result<()> {
        self.stream(rows.iter())
    }

    /// Like [`Report::table`], but holds no row: JSON goes straight out, and text waits only as its
    /// cells, until the columns' widths are known.
    pub fn stream<R: Row>(&mut self, mut rows: impl Iterator<Item = R>) -> io::Result<()> {
        if self.json {
            return rows.try_for_each(|row| self.object(&row));
        }
        let headings = R::HEADINGS.iter().map(|&text| text.to_owned()).collect();
        let (mut held, mut widths) = (String::new(), vec![0; R::HEADINGS.len()]);
        for cells in std::iter::once(headings).chain(rows.map(|row| row.cells())) {
            for (widest, cell) in widths.iter_mut().zip(cells) {
                *widest = width(&cell).max(*widest);
                held.extend([&cell, "\t"]);
            }
            held.push('\n');
        }
        let (spaces, mut line) = (
            " ".repeat(widths.iter().sum::<usize>() + GAP),
            String::new(),
        );
        for cells in held.lines() {
            line.clear();
            for (column, (cell, widest)) in cells.split('\t').zip(&widths).enumerate() {
                let padding = widest.saturating_sub(width(cell));
                let before = if column < R::LEFT { 0 } else { padding };
                line.extend([&spaces[..before], cell, &spaces[..padding - before + GAP]]);
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Whether the reader closed the pipe, as `head` does. That is no failure.
    pub fn reader_left(&self) -> bool {
        self.out.get_ref().closed
    }

    fn object(&mut self, row: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, row)?;
        self.out.write_all(b"\n")
    }
}

/// How many columns of a terminal the text takes.
fn width(text: &str) -> usize {
    if text.is_ascii() {
        text.len()
    } else {
        text.width()
    }
}

impl<R: Row> Row for &R {
    const HEADINGS: &'static [&'static str] = R::HEADINGS;
    const LEFT: usize = R::LEFT;

    fn cells(&self) -> Vec<String> {
        R::cells(self)
    }
}

/// Standard output, which remembers a broken pipe so that it is not taken for another one.
struct Output {
    stdout: Stdout,
    closed: bool,
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stdout
            .write(bytes)
            .inspect_err(|error| self.closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

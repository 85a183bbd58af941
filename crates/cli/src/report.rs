//! Results on standard output, as text or as one JSON object a line.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// One line of a table.
pub trait Row: Serialize {
    /// The columns' headings.
    const HEADINGS: &'static [&'static str];
    /// How many of the first columns hold words and align left. The rest align right.
    const LEFT: usize = 1;
    /// The text under each heading.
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

    /// Like [`Report::table`], but holds no row: text takes one pass to measure and one to write.
    pub fn stream<R: Row>(&mut self, mut rows: impl Iterator<Item = R> + Clone) -> io::Result<()> {
        if self.json {
            return rows.try_for_each(|row| self.object(&row));
        }
        let mut widths: Vec<usize> = R::HEADINGS.iter().map(|text| text.width()).collect();
        for row in rows.clone() {
            for (width, cell) in widths.iter_mut().zip(row.cells()) {
                *width = cell.width().max(*width);
            }
        }
        self.line(R::HEADINGS, &widths, R::LEFT)?;
        rows.try_for_each(|row| self.line(&row.cells(), &widths, R::LEFT))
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

    fn line(&mut self, cells: &[impl AsRef<str>], widths: &[usize], left: usize) -> io::Result<()> {
        let mut line = String::with_capacity(128);
        for (column, (cell, width)) in cells.iter().zip(widths).enumerate() {
            let cell = cell.as_ref();
            let padding = width.saturating_sub(cell.width());
            let before = if column < left { 0 } else { padding };
            line.extend(std::iter::repeat_n(' ', before));
            line.push_str(cell);
            line.extend(std::iter::repeat_n(' ', padding - before + 2));
        }
        writeln!(self.out, "{}", line.trim_end())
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

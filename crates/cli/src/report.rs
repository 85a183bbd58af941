//! Results on standard output, as text or as one JSON object a line.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};

use serde::Serialize;

use crate::table::{self, Row};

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
    pub fn table(&mut self, rows: impl IntoIterator<Item = impl Row>) -> io::Result<()> {
        if self.json {
            return rows.into_iter().try_for_each(|row| self.object(&row));
        }
        table::write(&mut self.out, rows.into_iter())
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

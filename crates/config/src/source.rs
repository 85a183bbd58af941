//! The text of a file, and messages that point into it.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::{error, fmt};

/// The largest file. Offsets then fit in 32 bits.
const MAX_BYTES: u64 = 1 << 30;
/// How much of a stream is looked at before the rest is read.
const GLANCE: u64 = 64 << 10;
/// How many characters of a line are quoted on either side of a mistake.
const CONTEXT: usize = 70;
/// Longer messages can only come from a long value, and are cut.
const MAX_MESSAGE: usize = 600;

/// A configuration's text, and the name that messages call it by.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: OnceCell<Vec<u32>>,
}

impl Source {
    /// Reads a file of UTF-8.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_by(path, |_| Err(io::ErrorKind::InvalidData.into()))
    }

    /// Reads another program's file, which may be UTF-16 or end its lines with CR alone, and
    /// replaces what is not text.
    pub fn read_foreign(path: &Path) -> Result<Self, Error> {
        let mut source = Self::read_by(path, |bytes| {
            Ok(encoding_rs::UTF_8.decode(bytes).0.into_owned())
        })?;
        if !source.text.contains('\n') {
            source.text = source.text.replace('\r', "\n");
        }
        Ok(source)
    }

    /// `decode` is for what is not UTF-8.
    fn read_by(
        path: &Path,
        decode: impl FnOnce(&[u8]) -> io::Result<String>,
    ) -> Result<Self, Error> {
        let name = printable(&path.to_string_lossy());
        let text = |bytes| String::from_utf8(bytes).or_else(|other| decode(other.as_bytes()));
        match read_bounded(path).and_then(text) {
            Ok(text) => Self::new(&name, text),
            Err(cause) => Err(Error::Unreadable { name, cause }),
        }
    }

    /// Wraps text that is already in memory.
    pub fn new(name: &str, text: String) -> Result<Self, Error> {
        let name = name.to_owned();
        match check_size(text.len() as u64) {
            Ok(()) => Ok(Self {
                name,
                text,
                line_starts: OnceCell::new(),
            }),
            Err(cause) => Err(Error::Unreadable { name, cause }),
        }
    }

    /// The line that holds the byte at `offset`, counted from 1.
    pub fn line(&self, offset: u32) -> usize {
        self.line_starts().partition_point(|&start| start <= offset)
    }

    /// The text in `span`, on one line and safe to print.
    pub fn quote(&self, span: Range<u32>) -> String {
        let text = &self.text()[span.start as usize..span.end as usize];
        let words: Vec<&str> = text.split_whitespace().take(MAX_MESSAGE).collect();
        shortened(&words.join(" "))
    }

    /// The text without its byte-order mark. All offsets count from here.
    pub fn text(&self) -> &str {
        self.text.trim_start_matches('\u{feff}')
    }

    pub(crate) fn refuse(&self, problem: Problem) -> Error {
        Error::Invalid(self.diagnose(problem))
    }

    pub(crate) fn diagnose(&self, problem: Problem) -> Diagnostic {
        Diagnostic {
            file: self.name.clone(),
            place: problem.at.map(|offset| self.place(offset)),
            message: shortened(&problem.message),
        }
    }

    fn place(&self, offset: u32) -> Place {
        let text = self.text();
        let offset = text.floor_char_boundary(offset as usize);
        let line = self.line(offset as u32);
        let before = &text[self.line_starts()[line - 1] as usize..offset];
        let column = before.chars().count();
        let lead = before
            .char_indices()
            .rev()
            .nth(CONTEXT)
            .map_or(0, |(at, _)| at);
        let after = text[offset..]
            .chars()
            .take_while(|c| !matches!(c, '\r' | '\n'));
        let excerpt: String = before[lead..].chars().chain(after.take(CONTEXT)).collect();
        Place {
            line,
            column: column + 1,
            excerpt: printable(&excerpt),
            caret: before[lead..].chars().count(),
        }
    }

    fn line_starts(&self) -> &[u32] {
        self.line_starts.get_or_init(|| {
            let ends = self.text().match_indices('\n').map(|(at, _)| at as u32 + 1);
            std::iter::once(0).chain(ends).collect()
        })
    }
}

fn read_bounded(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let known = file.metadata()?;
    check_size(known.len())?;
    bytes.try_reserve_exact(known.len() as usize)?;
    if !known.is_file() {
        // A device or a pipe may never end, so what is plainly not text is refused at its start.
        (&file).take(GLANCE).read_to_end(&mut bytes)?;
        if bytes.contains(&0) && encoding_rs::Encoding::for_bom(&bytes).is_none() {
            return Err(io::Error::other("it has zero bytes, so it is not text"));
        }
    }
    (&file)
        .take(MAX_BYTES - bytes.len() as u64)
        .read_to_end(&mut bytes)?;
    check_size((bytes.len() + file.read(&mut [0])?) as u64)?;
    Ok(bytes)
}

fn check_size(bytes: u64) -> io::Result<()> {
    if bytes > MAX_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 GiB"));
    }
    Ok(())
}

/// Whether a terminal would act on the character, or reorder text by it, rather than show it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    let shown = |c| match c {
        '\t' => ' ',
        c if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(shown).collect()
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_MESSAGE) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// A message that is not yet tied to a line.
#[derive(Debug)]
pub(crate) struct Problem {
    pub at: Option<u32>,
    pub message: String,
}

impl Problem {
    pub fn new(at: u32, message: impl Into<String>) -> Self {
        Self {
            at: Some(at),
            message: message.into(),
        }
    }

    pub fn of_file(message: impl Into<String>) -> Self {
        Self {
            at: None,
            message: message.into(),
        }
    }
}

/// A position in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    excerpt: String,
    caret: usize,
}

/// A mistake or a warning. It is displayed as `file:line:column: message`, above the line itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The file's name.
    pub file: String,
    /// `None` if it concerns the file as a whole.
    pub place: Option<Place>,
    /// What is wrong, and what to do about it.
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(place) = &self.place else {
            return write!(f, "{}: {}", self.file, self.message);
        };
        writeln!(
            f,
            "{}:{}:{}: {}",
            self.file, place.line, place.column, self.message
        )?;
        writeln!(f, "{:>8} | {}", place.line, place.excerpt)?;
        write!(f, "{:8} | {:caret$}^", "", "", caret = place.caret)
    }
}

/// Why there is no configuration.
#[derive(Debug)]
pub enum Error {
    /// The file could not be read.
    Unreadable {
        /// The file's name.
        name: String,
        /// What stood in the way.
        cause: io::Error,
    },
    /// The file has a mistake.
    Invalid(Diagnostic),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable { name, cause } if cause.kind() == io::ErrorKind::InvalidData => {
                write!(
                    f,
                    "cannot read {name}: it is not UTF-8, as TOML must be; save it as UTF-8"
                )
            }
            Self::Unreadable { name, cause } => write!(f, "cannot read {name}: {cause}"),
            Self::Invalid(diagnostic) => diagnostic.fmt(f),
        }
    }
}

impl error::Error for Error {}

//! The rows of `ShapedDevices.csv`, with their cells by name.

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::import::notes::Notes;
use crate::source::Problem;

/// How many rows may stand above the header, such as a title.
const MAX_ROWS_ABOVE: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Column {
    CircuitId,
    CircuitName,
    DeviceId,
    DeviceName,
    Parent,
    ParentId,
    AnchorId,
    Ipv4,
    Ipv6,
    DownMin,
    UpMin,
    DownMax,
    UpMax,
    Sqm,
}

/// In the order of [`Column`].
const HEADINGS: [&str; 14] = [
    "Circuit ID",
    "Circuit Name",
    "Device ID",
    "Device Name",
    "Parent Node",
    "Parent Node ID",
    "Anchor Node ID",
    "IPv4",
    "IPv6",
    "Download Min Mbps",
    "Upload Min Mbps",
    "Download Max Mbps",
    "Upload Max Mbps",
    "sqm",
];

/// Where each column stands.
type Layout = [Option<usize>; HEADINGS.len()];

pub(super) struct Sheet<'a> {
    text: &'a str,
    delimiter: u8,
    reader: Reader<&'a [u8]>,
    row: StringRecord,
    header: Layout,
    width: usize,
    /// Whether the row at hand lacks the two columns of node ids that the header has.
    is_older: bool,
}

impl<'a> Sheet<'a> {
    /// Finds the header, and by it the delimiter: spreadsheets in many countries save with `;`.
    pub fn open(text: &'a str) -> Result<Self, Problem> {
        let found = [b',', b';', b'\t', b'|'].into_iter().find_map(|delimiter| {
            let reader = ReaderBuilder::new()
                .delimiter(delimiter)
                .has_headers(false)
                .flexible(true)
                .comment(Some(b'#'))
                .from_reader(text.as_bytes());
            let mut sheet = Self {
                text,
                delimiter,
                reader,
                row: StringRecord::new(),
                header: Layout::default(),
                width: 0,
                is_older: false,
            };
            let found = (0..=MAX_ROWS_ABOVE).any(|_| sheet.read() && sheet.is_header());
            found.then_some(sheet)
        });
        let mut sheet = found.ok_or_else(|| {
            let advice = "there is no header: the first row names the columns, \
                          such as `Circuit ID`, `IPv4` and `Download Max Mbps`";
            Problem::new(0, advice)
        })?;
        sheet.take_header()?;
        Ok(sheet)
    }

    /// Moves to the next device, if there is one.
    pub fn advance(&mut self, notes: &mut Notes) -> Result<bool, Problem> {
        while self.read() {
            // A header comes again where files were joined.
            if self
                .row
                .get(0)
                .is_some_and(|cell| !cell.starts_with(char::is_numeric))
                && self
                    .row
                    .iter()
                    .any(|cell| cell.trim().eq_ignore_ascii_case("IPv4"))
                && self.is_header()
            {
                self.take_header()?;
                continue;
            }
            self.check_shape(notes)?;
            return Ok(true);
        }
        Ok(false)
    }

    /// A cell without the space around it. Empty if there is no such column.
    pub fn get(&self, column: Column) -> &str {
        let cell = self.index(column).and_then(|index| self.row.get(index));
        // After a space, a quote is just a character to the CSV reader.
        let cell = cell.unwrap_or_default().trim();
        let inside = cell
            .strip_prefix('"')
            .and_then(|cell| cell.strip_suffix('"'));
        inside
            .filter(|inside| !inside.contains('"'))
            .unwrap_or(cell)
    }

    /// Whether a comma can be a decimal mark.
    pub fn spares_commas(&self) -> bool {
        self.delimiter != b','
    }

    /// Where a cell starts.
    pub fn at(&self, column: Column) -> u32 {
        self.start_of(self.index(column).unwrap_or(0))
    }

    pub fn problem(&self, column: Column, cause: impl std::fmt::Display) -> Problem {
        let heading = HEADINGS[column as usize];
        Problem::new(self.at(column), format!("in `{heading}`, {cause}"))
    }

    /// Reads up to a row that is neither empty nor a comment.
    fn read(&mut self) -> bool {
        // The text is UTF-8 in memory and rows may have any length, so reading cannot fail.
        while self.reader.read_record(&mut self.row).unwrap_or(false) {
            let is_comment = self.row[0].trim_start().starts_with('#');
            if !is_comment && !self.row.as_slice().trim().is_empty() {
                return true;
            }
        }
        false
    }

    fn is_header(&self) -> bool {
        self.row.iter().filter_map(heading).count() >= 3
    }

    fn take_header(&mut self) -> Result<(), Problem> {
        (self.header, self.width) = (Layout::default(), self.row.len());
        for (index, cell) in self.row.iter().enumerate() {
            if heading(cell).is_some_and(|column| self.header[column].replace(index).is_some()) {
                let message = format!("there are two columns for `{cell}`");
                return Err(Problem::new(self.start_of(index), message));
            }
        }
        let address = match self.header[Column::Ipv6 as usize] {
            Some(_) => Column::Ipv6,
            None => Column::Ipv4,
        };
        let needed = [address, Column::DownMax, Column::UpMax].map(|column| column as usize);
        match needed
            .into_iter()
            .find(|&column| self.header[column].is_none())
        {
            None => Ok(()),
            Some(column) => Err(Problem::new(
                self.start_of(0),
                format!("the header has no column `{}`", HEADINGS[column]),
            )),
        }
    }

    fn check_shape(&mut self, notes: &mut Notes) -> Result<(), Problem> {
        let has_break = self.row.as_slice().contains(['\n', '\r']);
        if has_break && self.raw().1.matches('"').count() % 2 == 1 {
            let open = self.row.iter().position(|cell| cell.contains(['\n', '\r']));
            let at = self.start_of(open.unwrap_or(0));
            return Err(Problem::new(at, "this quote is never closed"));
        }
        self.is_older = false;
        let has_ids = [Column::ParentId, Column::AnchorId].map(|id| self.index(id).is_some());
        // In the older layout, rates stand where the header has addresses.
        let address = self.get(Column::Ipv4).replace(',', ".");
        self.is_older = has_ids == [true; 2]
            && (address.parse::<f64>().is_ok()
                || self.index(Column::UpMax) >= Some(self.row.len()));
        if self.is_older {
            notes.add("older", self.start_of(0), || {
                "this row lacks the header's `Parent Node ID` and `Anchor Node ID`: \
                 it is read in the older layout, without them"
                    .into()
            });
        }
        let mut beyond = self.row.iter().enumerate().skip(self.width);
        match beyond.find(|(_, cell)| !cell.trim().is_empty()) {
            None => Ok(()),
            Some((index, _)) => Err(Problem::new(
                self.start_of(index),
                format!(
                    "this row has {} cells and the header {}: a cell that holds `{}` needs quotes, \
                     with no space before them",
                    self.row.len(),
                    self.width,
                    char::from(self.delimiter)
                ),
            )),
        }
    }

    fn index(&self, column: Column) -> Option<usize> {
        let index = self.header[column as usize]?;
        let ids = [Column::ParentId, Column::AnchorId];
        if !self.is_older {
            return Some(index);
        }
        let before = ids
            .iter()
            .filter(|&&id| self.header[id as usize] < Some(index));
        (!ids.contains(&column)).then(|| index - before.count())
    }

    /// The row as it stands in the file, and its offset.
    fn raw(&self) -> (usize, &'a str) {
        let start = self
            .row
            .position()
            .map_or(0, |position| position.byte() as usize);
        let end = self.reader.position().byte() as usize;
        // The reader counts the comments and empty lines before a row as part of it.
        let lines = self.text[start..end].split_inclusive(['\n', '\r']);
        let before = lines.take_while(|line| line.starts_with(['#', '\n', '\r']));
        let start = start + before.map(str::len).sum::<usize>();
        (start, &self.text[start..end])
    }

    fn start_of(&self, cell: usize) -> u32 {
        let (start, row) = self.raw();
        let mut is_quoted = false;
        let breaks = row.bytes().enumerate().filter(|&(_, byte)| {
            is_quoted ^= byte == b'"';
            byte == self.delimiter && !is_quoted
        });
        let offset = std::iter::once(0)
            .chain(breaks.map(|(at, _)| at + 1))
            .nth(cell);
        (start + offset.unwrap_or(row.trim_end().len())) as u32
    }
}

/// The column that a cell names, whatever its case and spacing. Old files leave out `Mbps`.
fn heading(cell: &str) -> Option<usize> {
    let plain = |text: &str| {
        let letters: String = text.chars().filter(char::is_ascii_alphanumeric).collect();
        letters.to_ascii_lowercase().replace("mbps", "")
    };
    let cell = plain(cell);
    HEADINGS.iter().position(|heading| plain(heading) == cell)
}

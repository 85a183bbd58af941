//! The words of one command, read in tc's units.

use std::fmt;

use fairwire_sched::Rate;

use crate::import::notes::Notes;
use crate::import::shell::{Field, integer};
use crate::source::Problem;
use crate::spelling;
use crate::units::in_file;

#[rustfmt::skip]
const RATE_PREFIXES: &[(&str, f64)] = &[
    ("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9), ("t", 1e12),
    ("ki", KI), ("mi", KI * KI), ("gi", KI * KI * KI), ("ti", KI * KI * KI * KI),
];
#[rustfmt::skip]
const SIZES: &[(&str, f64)] = &[
    ("", 1.0), ("b", 1.0), ("k", KI), ("kb", KI), ("kbit", KI / 8.0),
    ("m", KI * KI), ("mb", KI * KI), ("mbit", KI * KI / 8.0),
    ("g", KI * KI * KI), ("gb", KI * KI * KI), ("gbit", KI * KI * KI / 8.0),
];
#[rustfmt::skip]
const TIMES: &[(&str, f64)] = &[
    ("", 1e-6), ("us", 1e-6), ("usec", 1e-6), ("usecs", 1e-6),
    ("ms", 1e-3), ("msec", 1e-3), ("msecs", 1e-3), ("s", 1.0), ("sec", 1.0), ("secs", 1.0),
];
const KI: f64 = 1024.0;

/// The name of a qdisc, whose `minor` is zero, or of one of its classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Handle {
    pub major: u16,
    pub minor: u16,
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}:{:x}", self.major, self.minor)
    }
}

pub(super) struct Arguments<'a> {
    fields: &'a [Field],
    /// The word that was taken last, which messages point at.
    last: &'a Field,
    pub notes: &'a mut Notes,
    /// What a rate in percent is a share of.
    speed: Option<Rate>,
}

impl<'a> Arguments<'a> {
    /// Those that follow `last`.
    pub fn new(
        last: &'a Field,
        fields: &'a [Field],
        notes: &'a mut Notes,
        speed: Option<Rate>,
    ) -> Self {
        Self {
            fields,
            last,
            notes,
            speed,
        }
    }

    pub fn at(&self) -> u32 {
        self.last.at
    }

    pub fn next(&mut self) -> Result<Option<&'a str>, Problem> {
        let Some(field) = self.fields.split_off_first() else {
            return Ok(None);
        };
        self.last = field;
        field.certain().map(Some)
    }

    pub fn peek(&self) -> &'a str {
        self.fields.first().map_or("", |field| &field.known)
    }

    /// Whether any word still to come is this.
    pub fn holds(&self, word: &str) -> bool {
        self.fields.iter().any(|field| field.known == word)
    }

    pub fn eat(&mut self, word: &str) -> Result<bool, Problem> {
        Ok(self.peek() == word && self.next()?.is_some())
    }

    pub fn value(&mut self) -> Result<&'a str, Problem> {
        let missing = |this: &Self| this.problem(format!("`{}` needs a value", this.last.known));
        self.next()?.ok_or_else(|| missing(self))
    }

    /// The next word as `read` makes it out, or else a message that it is not `what`.
    pub fn parse<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, Problem> {
        let text = self.value()?;
        read(text).ok_or_else(|| self.problem(format!("`{text}` is not {what}")))
    }

    /// In C's notation.
    pub fn number<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        self.parse("a number in the range that tc allows", number)
    }

    pub fn hexadecimal<T: TryFrom<i64>>(&mut self) -> Result<T, Problem> {
        self.parse(
            "a hexadecimal number in the range that tc allows",
            hexadecimal,
        )
    }

    /// A qdisc's own handle, with or without its colon.
    pub fn major(&mut self) -> Result<u16, Problem> {
        self.parse("a handle such as 1:", |text| {
            hexadecimal(text.split(':').next()?)
        })
    }

    /// `None` for `root`.
    pub fn handle(&mut self) -> Result<Option<Handle>, Problem> {
        self.parse(
            "a class id such as 1:10, of two hexadecimal numbers up to ffff",
            |text| {
                if text == "root" {
                    return Some(None);
                }
                let part = |text: &str| {
                    if text.is_empty() {
                        Some(0)
                    } else {
                        hexadecimal(text)
                    }
                };
                let (major, minor) = match text.split_once(':') {
                    Some((major, minor)) => (part(major)?, part(minor)?),
                    None => {
                        hexadecimal(text).map(|both: u32| ((both >> 16) as u16, both as u16))?
                    }
                };
                Some(Some(Handle { major, minor }))
            },
        )
    }

    /// In bits a second.
    pub fn rate(&mut self) -> Result<u64, Problem> {
        let text = self.value()?;
        let wrong = || self.problem(format!("`{text}` is not a rate such as 10mbit"));
        let (number, unit) = quantity(text).ok_or_else(wrong)?;
        let unit = unit.to_ascii_lowercase();
        let prefix = |suffix| spelling::lookup(unit.strip_suffix(suffix)?, RATE_PREFIXES);
        let scale = match (&*unit, prefix("bit"), prefix("bps")) {
            ("", ..) => 1.0,
            ("%", ..) => {
                let advice = "this is a share of the interface's speed: give that with --rate";
                self.speed
                    .ok_or_else(|| self.problem(advice))?
                    .bits_per_second() as f64
                    / 100.0
            }
            (_, Some(scale), _) => scale,
            (_, _, Some(scale)) => {
                let bits = in_file((number * scale * 8.0).round() as u64);
                self.notes.add("bps", self.at(), || {
                    format!("tc reads `{text}` as bytes a second, so it is imported as {bits}")
                });
                scale * 8.0
            }
            _ => return Err(wrong()),
        };
        let bits = (number * scale).round() as u64;
        if !(1..=Rate::MAX.bits_per_second()).contains(&bits) {
            return Err(self.problem(format!("`{text}` is not above zero and at most 100tbit")));
        }
        Ok(bits)
    }

    /// In bytes.
    pub fn size(&mut self) -> Result<u32, Problem> {
        // A burst may be followed by a cell size.
        let read = |text: &str| scaled(text.split('/').next()?, SIZES);
        self.parse("a size such as 15k", read)
            .map(|bytes| bytes as u32)
    }

    /// In seconds.
    pub fn time(&mut self) -> Result<f64, Problem> {
        self.parse("a time such as 50ms", |text| scaled(text, TIMES))
    }

    pub fn note(&mut self, text: &str) {
        self.notes.say(self.at(), text);
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.at(), message)
    }

    pub fn unknown(&self, kind: &str) -> Problem {
        self.unsupported(&format!("fairwire has no such option of {kind}"))
    }

    /// About the latest word.
    pub fn unsupported(&self, advice: &str) -> Problem {
        self.problem(format!(
            "`{}` can't be carried over: {advice}",
            self.last.known
        ))
    }
}

pub(super) fn number<T: TryFrom<i64>>(text: &str) -> Option<T> {
    integer(text)?.try_into().ok()
}

pub(super) fn hexadecimal<T: TryFrom<i64>>(text: &str) -> Option<T> {
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .unwrap_or(text);
    i64::from_str_radix(digits, 16).ok()?.try_into().ok()
}

/// Whether `word` is `keyword`, or its start, as tc allows.
pub(super) fn abbreviates(word: &str, keyword: &str) -> bool {
    !word.is_empty() && keyword.starts_with(word)
}

fn quantity(text: &str) -> Option<(f64, &str)> {
    let end = text.rfind(|c: char| c.is_ascii_digit() || c == '.')?;
    let (number, unit) = text.split_at(end + 1);
    Some((number.parse().ok().filter(|&number| number >= 0.0)?, unit))
}

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = quantity(text)?;
    Some(number * spelling::lookup(unit, units)?)
}

//! Rates, times and sizes, as the file gives them and as reports show them.

use std::fmt;
use std::time::Duration;

use fairwire_sched::{Nanos, Rate};

use crate::spelling;

const PREFIXES: [(&str, u64); 9] = [
    ("", 1),
    ("k", 1_000),
    ("m", 1_000_000),
    ("g", 1_000_000_000),
    ("t", 1_000_000_000_000),
    ("ki", 1 << 10),
    ("mi", 1 << 20),
    ("gi", 1 << 30),
    ("ti", 1 << 40),
];

const TIMES: [(&str, u64); 6] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
];

/// Reads a rate such as `100mbit` or `1.5 Gbit/s`.
pub fn rate(text: &str) -> Result<Rate, String> {
    rate_or_zero(text)?.ok_or_else(|| out_of_range(text))
}

/// Like [`rate`], but zero is `None`.
pub(crate) fn rate_or_zero(text: &str) -> Result<Option<Rate>, String> {
    let (number, unit) = Decimal::split(text, "100mbit")?;
    if number.digits == 0 {
        return Ok(None);
    }
    let scale = |suffix: &str| {
        let (prefix, rest) = unit.split_at_checked(unit.len().checked_sub(suffix.len())?)?;
        rest.eq_ignore_ascii_case(suffix)
            .then(|| spelling::lookup(prefix, &PREFIXES))?
    };
    let any_scale = |suffixes: &[&str]| suffixes.iter().find_map(|suffix| scale(suffix));
    if let Some(scale) = any_scale(&["bit", "bit/s", "bits", "bits/s"]) {
        let rate = Rate::from_bits_per_second(number.times(scale));
        return rate.map(Some).map_err(|_| out_of_range(text));
    }
    Err(if unit.is_empty() {
        format!("the rate `{text}` needs a unit, as in \"{text}kbit\" or \"{text}mbit\"")
    } else if let Some(scale) = any_scale(&["bps", "b/s", "b", "", "byte", "bytes", "byte/s"]) {
        let (bits, bytes) = (
            in_file(number.times(scale)),
            in_file(number.times(scale * 8)),
        );
        format!(
            "`{text}` could mean bits or bytes, and tc reads `bps` as bytes: \
             write \"{bits}\" for bits, or \"{bytes}\" for bytes"
        )
    } else {
        let advice = spelling::advise(unit, ["bit", "kbit", "mbit", "gbit", "tbit"].into_iter());
        format!("unknown unit in the rate `{text}`: {advice}")
    })
}

fn out_of_range(text: &str) -> String {
    format!("the rate `{text}` is outside the range from 1kbit to 100tbit")
}

/// A rate as the file would give it, exactly.
pub(crate) fn in_file(bits: u64) -> String {
    let fits = |&&(_, scale): &&(&str, u64)| bits >= scale;
    let (prefix, scale) = PREFIXES[..5].iter().rfind(fits).unwrap_or(&PREFIXES[0]);
    format!("{}{prefix}bit", bits as f64 / *scale as f64)
}

/// A size as the file would give it, exactly.
pub(crate) fn size_in_file(bytes: u32) -> String {
    let fits = |&(_, shift): &(&str, u32)| bytes.trailing_zeros() >= shift;
    let (unit, shift) = [("MiB", 20), ("KiB", 10)]
        .into_iter()
        .find(fits)
        .unwrap_or(("B", 0));
    format!("{}{unit}", bytes >> shift)
}

/// Reads a time such as `100us` or `1.5 ms`.
pub fn time(text: &str) -> Result<Duration, String> {
    let (number, unit) = Decimal::split(text, "100us")?;
    let scale = spelling::lookup(unit, &TIMES)
        .ok_or_else(|| format!("the time `{text}` needs one of the units ns, us, ms and s"))?;
    Ok(Duration::from_nanos(number.times(scale)))
}

/// Reads a number of bytes, such as `4096` or `1.5 GiB`.
pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = Decimal::split(text, "256MiB")?;
    let scale = spelling::lookup(unit.strip_suffix(['B', 'b']).unwrap_or(unit), &PREFIXES)
        .ok_or_else(|| format!("the size `{text}` needs one of the units B, KiB, MiB and GiB"))?;
    Ok(number.times(scale))
}

/// `digits` over ten to the power of `places`.
#[derive(Clone, Copy)]
struct Decimal {
    digits: u64,
    places: u32,
}

impl Decimal {
    /// Splits a quantity into its number and its unit.
    fn split<'a>(text: &'a str, example: &str) -> Result<(Self, &'a str), String> {
        let text = text.trim();
        let end = text.find(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | '_'));
        let (number, unit) = text.split_at(end.unwrap_or(text.len()));
        if unit.starts_with(',') {
            return Err(format!(
                "the comma in `{text}` is ambiguous: use a point for a fraction, and nothing between thousands"
            ));
        }
        let number = Self::parse(number)
            .ok_or_else(|| format!("`{text}` is not a number and a unit, such as \"{example}\""))?;
        Ok((number, unit.trim_start()))
    }

    fn parse(number: &str) -> Option<Self> {
        /// Finer fractions are below one bit a second in any unit.
        const MAX_PLACES: usize = 12;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction.trim_end_matches('0');
        let fraction = &fraction[..fraction.len().min(MAX_PLACES)];
        let mut digits = 0_u64;
        for digit in whole.chars().filter(|&c| c != '_').chain(fraction.chars()) {
            digits = digits
                .checked_mul(10)?
                .checked_add(digit.to_digit(10)?.into())?;
        }
        number
            .contains(|c: char| c.is_ascii_digit())
            .then_some(Self {
                digits,
                places: fraction.len() as u32,
            })
    }

    /// Rounded to the nearest whole number.
    fn times(self, scale: u64) -> u64 {
        let divisor = 10_u128.pow(self.places);
        let product = (u128::from(self.digits) * u128::from(scale) + divisor / 2) / divisor;
        product.try_into().unwrap_or(u64::MAX)
    }
}

/// Bits a second, displayed as `1.5 Gbit/s`.
#[derive(Clone, Copy, Debug)]
pub struct BitRate(pub u64);

impl From<Rate> for BitRate {
    fn from(rate: Rate) -> Self {
        Self(rate.bits_per_second())
    }
}

impl fmt::Display for BitRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(
            f,
            self.0,
            &["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"],
        )
    }
}

/// A length of time, displayed as `1.2 ms`.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub Nanos);

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0.0, &["ns", "\u{b5}s", "ms", "s"])
    }
}

/// Writes up to four significant digits, in the largest of `units` that leaves a whole part.
fn scaled(f: &mut fmt::Formatter<'_>, value: u64, units: &[&str]) -> fmt::Result {
    let digits = |value: u64| value.checked_ilog10().unwrap_or(0);
    let step = 10_u64.pow(digits(value).saturating_sub(3));
    let value = value.saturating_add(step / 2) / step * step;
    let power = (digits(value) as usize / 3).min(units.len() - 1);
    let scale = 1000_u64.pow(power as u32);
    let (whole, thousandths) = (value / scale, value % scale * 1000 / scale);
    let (unit, zeros) = (
        units[power],
        [10, 100]
            .iter()
            .filter(|&step| thousandths % step == 0)
            .count(),
    );
    let (fraction, places) = (thousandths / 10_u64.pow(zeros as u32), 3 - zeros);
    match (f.width(), fraction) {
        (None, 0) => write!(f, "{whole} {unit}"),
        (None, _) => write!(f, "{whole}.{fraction:0places$} {unit}"),
        (Some(_), _) => f.pad(&fmt::from_fn(|f| scaled(f, value, units)).to_string()),
    }
}

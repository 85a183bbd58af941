//! Figures, short enough for a column and no finer than they are known.

use std::fmt::{self, Display};

use fairwire_config::units::{BitRate, Time};
use fairwire_sched::Nanos;

/// Rounds to so many significant digits.
fn round(value: u64, digits: u32) -> u64 {
    let step = 10_u64.pow((value.checked_ilog10().unwrap_or(0) + 1).saturating_sub(digits));
    value.saturating_add(step / 2) / step * step
}

pub fn rate(bits_per_second: u64) -> impl Display {
    fmt::from_fn(move |f| match bits_per_second {
        0 => f.pad("0"),
        _ => BitRate(round(bits_per_second, 3)).fmt(f),
    })
}

pub fn delay(micros: Option<u32>) -> impl Display {
    time(micros.map(|micros| round(micros.max(1).into(), 2) * 1000))
}

/// A time that is known exactly, or a dash.
pub fn time(nanos: Option<u64>) -> impl Display {
    fmt::from_fn(move |f| match nanos {
        Some(nanos) => Time(Nanos(nanos)).fmt(f),
        None => f.pad("-"),
    })
}

pub fn percent(fraction: f64) -> impl Display {
    fmt::from_fn(move |f| write!(f, "{:.1}%", 100.0 * fraction))
}

pub fn uptime(seconds: f64) -> String {
    let whole = seconds as u64;
    let clock = format!(
        "{}:{:02}:{:02}",
        whole / 3600 % 24,
        whole / 60 % 60,
        whole % 60
    );
    match whole / 86_400 {
        0 => clock,
        days => format!("{days} d {clock}"),
    }
}

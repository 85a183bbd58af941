//! The cost of memory stalls between cores: table 2 of the PSPAT paper.
//!
//! A writer keeps incrementing counters, each in a cache line of its own, while a reader watches
//! them. Each side's stall is the time that it loses, against running alone, for every change
//! that the reader sees. Pausing between reads shows what rate-limited reads give back.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::cores::{Stop, on_two};
use crate::meter::{Meter, seconds};
use crate::{Error, Report};

/// Rounds over the lines between two looks at the clock or the stop flag.
const ROUNDS: u64 = 64;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Numbers of shared cache lines to try
    #[arg(long, value_delimiter = ',', default_value = "1,8", value_parser = clap::value_parser!(u16).range(1..=256))]
    lines: Vec<u16>,
    /// Pauses between the reader's looks to try, in nanoseconds
    #[arg(long, value_delimiter = ',', default_value = "0,1000", value_parser = clap::value_parser!(u64).range(..=100_000))]
    read_every_ns: Vec<u64>,
    /// How long each measurement lasts
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
}

#[derive(Default)]
#[repr(align(128))]
struct Line(AtomicU64);

fn lines(count: u16) -> Vec<Line> {
    (0..count).map(|_| Line::default()).collect()
}

/// Returns millions of writes a second.
fn write(lines: &[Line], stop: &Stop) -> f64 {
    let (start, mut value) = (Instant::now(), 0);
    while !stop.requested() {
        for _ in 0..ROUNDS {
            value += 1;
            lines.iter().for_each(|line| line.0.store(value, Relaxed));
        }
    }
    (value * lines.len() as u64) as f64 / start.elapsed().as_secs_f64() / 1e6
}

/// Returns millions of reads, and of changes seen, a second.
fn read(lines: &[Line], pause: Duration, duration: Duration) -> (f64, f64) {
    let mut seen = vec![0; lines.len()];
    let (mut reads, mut changes) = (0, 0_u64);
    let mut meter = Meter::start(duration);
    while meter.running(reads) {
        for _ in 0..ROUNDS {
            for (line, seen) in lines.iter().zip(&mut seen) {
                let value = line.0.load(Relaxed);
                changes += u64::from(value != *seen);
                *seen = black_box(value);
            }
            if !pause.is_zero() {
                let start = Instant::now();
                while start.elapsed() < pause {}
            }
        }
        reads += ROUNDS * lines.len() as u64;
    }
    (meter.mpps(), meter.mpps() * changes as f64 / reads as f64)
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    for &count in &args.lines {
        for &pause_ns in &args.read_every_ns {
            let measure = |watched: &[Line], written: &[Line]| {
                let pause = Duration::from_nanos(pause_ns);
                on_two(
                    || read(watched, pause, args.seconds),
                    |stop| write(written, stop),
                )
            };
            let (shared, other) = (lines(count), lines(count));
            let alone = measure(&other, &shared)?;
            let together = measure(&shared, &shared)?;
            let (reads, changes) = together.first;
            let lost = |rate: f64, alone: f64| (1.0 - rate / alone).max(0.0);
            let reader_lost = lost(reads, alone.first.0);
            let writer_lost = lost(together.second, alone.second);
            report.row(json!({
                "suite": "stalls",
                "lines": count,
                "read_every_ns": pause_ns,
                "core_rtt_ns": together.core_rtt_ns,
                "million_values_seen_per_second": changes,
                "read_stall_ns": 1e3 * reader_lost / changes,
                "write_stall_ns": 1e3 * writer_lost / changes,
                "writer_stalled_percent": 100.0 * writer_lost,
            }))?;
        }
    }
    Ok(())
}

//! `bench mailbox`: sequence numbers from one core to another. The `rtrb` peer runs the same loops.

use std::hint::spin_loop;
use std::num::NonZeroU64;
use std::time::Duration;

use fairwire_mailbox::{Consumer, Producer, ReadLimit, mailbox};
use fairwire_metronome::clock;
use serde_json::json;

use crate::cores::{Stop, on_two};
use crate::meter::{Meter, seconds};
use crate::{Error, Report};

/// Calls between two looks at the meter.
const CALLS: usize = 256;

/// How a ring is measured.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many items each call moves, at most
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u32).range(1..=512))]
    burst: u32,
    /// The size of the ring
    #[arg(long, default_value = "4096", value_parser = clap::value_parser!(u32).range(16..=1 << 24))]
    pub slots: u32,
    /// The least time between two looks at a ring found empty or full; at 0, one PAUSE
    #[arg(long, default_value_t = fairwire_arbiter::READ_INTERVAL, value_parser = clap::value_parser!(u64).range(..=100_000))]
    read_every_ns: u64,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
}

/// The writing end of a ring.
pub trait Writer: Send {
    /// Appends one item, if there is room.
    fn one(&mut self, item: NonZeroU64) -> bool;
    /// Appends up to `max` consecutive items, and returns how many.
    fn many(&mut self, first: NonZeroU64, max: usize) -> usize;
}

/// The reading end of a ring.
pub trait Reader: Send {
    /// Takes one item.
    fn one(&mut self) -> Option<u64>;
    /// Takes up to `max` items, and returns how many.
    fn many(&mut self, max: usize, each: impl FnMut(u64)) -> usize;
}

impl Writer for Producer {
    #[inline]
    fn one(&mut self, item: NonZeroU64) -> bool {
        self.push(item).is_ok()
    }

    #[inline]
    fn many(&mut self, first: NonZeroU64, max: usize) -> usize {
        self.extend((0..max as u64).map(|offset| first.saturating_add(offset)))
    }
}

impl Reader for Consumer {
    #[inline]
    fn one(&mut self) -> Option<u64> {
        self.pop().map(NonZeroU64::get)
    }

    #[inline]
    fn many(&mut self, max: usize, mut each: impl FnMut(u64)) -> usize {
        self.take(max, |words| words.for_each(&mut each))
    }
}

pub(crate) fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    report.row(measure("mailbox", args, mailbox(args.slots as usize))?)
}

/// Times a ring. It fails if an item is lost, repeated or out of order.
pub fn measure(
    name: &str,
    args: &Args,
    (writer, reader): (impl Writer, impl Reader),
) -> Result<serde_json::Value, Error> {
    let pair = on_two(|| read(reader, args), |stop| write(writer, args, stop))?;
    let mpps = pair.first.ok_or("items arrived out of sequence")?;
    Ok(json!({
        "measured": "in memory",
        "ring": name,
        "burst": args.burst,
        "slots": args.slots,
        "read_every_ns": args.read_every_ns,
        "core_rtt_ns": pair.core_rtt_ns,
        "mpps": mpps,
        "ns_per_packet": 1e3 / mpps,
    }))
}

fn back_off(interval: u64) -> impl FnMut() {
    let mut limit = ReadLimit::new(interval);
    move || match interval {
        0 => spin_loop(),
        _ => _ = limit.wait(clock::now),
    }
}

#[inline(never)]
fn write(mut writer: impl Writer, args: &Args, stop: &Stop) {
    let (mut next, burst) = (NonZeroU64::MIN, args.burst as usize);
    let mut back_off = back_off(args.read_every_ns);
    while !stop.requested() {
        if burst == 1 {
            while writer.one(next) {
                next = next.saturating_add(1);
            }
        } else {
            while let written @ 1.. = writer.many(next, burst) {
                next = next.saturating_add(written as u64);
            }
        }
        back_off();
    }
}

#[inline(never)]
fn read(mut reader: impl Reader, args: &Args) -> Option<f64> {
    let (mut received, mut mismatch, burst) = (0, 0, args.burst as usize);
    let mut back_off = back_off(args.read_every_ns);
    let mut meter = Meter::start(args.seconds);
    while meter.running(received) {
        let mut check = |item| {
            received += 1;
            mismatch |= item ^ received;
        };
        let kept_up = if burst == 1 {
            (0..CALLS).all(|_| reader.one().map(&mut check).is_some())
        } else {
            (0..CALLS).all(|_| reader.many(burst, &mut check) == burst)
        };
        if !kept_up {
            back_off();
        }
    }
    (mismatch == 0).then(|| meter.mpps())
}

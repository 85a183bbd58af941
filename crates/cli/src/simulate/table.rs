//! A simulation's report: a row for each class, then the link's totals.

use std::{fmt, io};

use fairwire_config::units::{BitRate, Time};
use fairwire_config::{Config, Direction};
use fairwire_daemon::lane::Counters;
use fairwire_sched::{ClassId, Nanos, Tree};
use serde::Serialize;

use super::replay::Outcome;
use crate::figures;
use crate::outline::{self, Entry};
use crate::report::Report;
use crate::table::{Cells, Row};

#[derive(Serialize)]
struct ClassRow<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    #[serde(flatten)]
    traffic: Traffic,
    delay_p50_ns: Option<u64>,
    delay_p90_ns: Option<u64>,
    delay_p99_ns: Option<u64>,
    delay_max_ns: Option<u64>,
}

#[derive(Serialize)]
struct Traffic {
    offered_bps: u64,
    rate_bps: u64,
    packets: u64,
    bytes: u64,
    drops: u64,
    marks: u64,
}

impl Row for ClassRow<'_> {
    const HEADINGS: &'static [&'static str] = &[
        "class",
        "offered",
        "rate",
        "packets",
        "drops",
        "marks",
        "delay p50",
        "p90",
        "p99",
        "max",
    ];

    fn cells(&self, cells: &mut Cells) {
        let traffic = &self.traffic;
        cells.add_indented(self.entry.class, self.entry.depth);
        cells.extend([traffic.offered_bps, traffic.rate_bps].map(BitRate));
        cells.extend([traffic.packets, traffic.drops, traffic.marks]);
        cells.extend(
            [
                self.delay_p50_ns,
                self.delay_p90_ns,
                self.delay_p99_ns,
                self.delay_max_ns,
            ]
            .map(figures::time),
        );
    }
}

#[derive(Serialize)]
struct LinkRow {
    link: String,
    link_bps: u64,
    frames_read: u64,
    frames_merged: u64,
    capture_ns: u64,
    window_ns: u64,
    end_ns: u64,
    #[serde(flatten)]
    traffic: Traffic,
}

impl fmt::Display for LinkRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (traffic, time) = (&self.traffic, |ns| Time(Nanos(ns)));
        let (read, capture) = (self.frames_read, time(self.capture_ns));
        write!(f, "\nRead {read} frames over {capture}")?;
        if self.frames_merged > 0 {
            let merged = self.frames_merged;
            write!(f, "; offload had merged {merged} of them from segments")?;
        }
        let (sent, drops, end) = (traffic.packets, traffic.drops, time(self.end_ns));
        writeln!(f, ".\nSent {sent} by {end}, and dropped {drops}.")?;
        let (rate, link) = (BitRate(traffic.rate_bps), BitRate(self.link_bps));
        let (window, way) = (time(self.window_ns), &self.link);
        write!(
            f,
            "Rates are over the first {window}, when the link carried {rate} of its {link} {way}."
        )
    }
}

/// Text leaves out the classes that had no traffic; JSON has them all.
pub fn print(
    mut outcome: Outcome,
    config: &Config,
    direction: Direction,
    report: &mut Report,
) -> io::Result<()> {
    if outcome.moved > 0 {
        let moved = outcome.moved;
        tracing::warn!("timestamps go backwards: {moved} frames arrive later than theirs say");
    }
    let tree = &config.policy(direction).tree;
    let mut totals = Counters::default();
    outcome.counters.iter().for_each(|&class| totals += class);
    let link = LinkRow {
        link: direction.to_string(),
        link_bps: tree.rate.bits_per_second(),
        frames_read: outcome.frames,
        frames_merged: outcome.merged,
        capture_ns: outcome.last_arrival_ns,
        window_ns: outcome.window_ns,
        end_ns: outcome.end_ns,
        traffic: traffic(totals, outcome.window_bytes.iter().sum(), &outcome),
    };

    add_children_to_parents(&mut outcome, tree);
    let lists_all = report.is_json();
    let is_idle = |entry: &Entry| outcome.counters[entry.id.index()] == Counters::default();
    let listed = outline::entries(config).filter(|entry| lists_all || !is_idle(entry));
    report.table(listed.map(|entry| {
        let id = entry.id.index();
        let delay = |percent| outcome.recorder.delays.percentile(id, percent);
        ClassRow {
            entry,
            traffic: traffic(outcome.counters[id], outcome.window_bytes[id], &outcome),
            delay_p50_ns: delay(50),
            delay_p90_ns: delay(90),
            delay_p99_ns: delay(99),
            delay_max_ns: delay(100),
        }
    }))?;
    report.row(&link)
}

fn traffic(counters: Counters, window_bytes: u64, outcome: &Outcome) -> Traffic {
    let bps = |bytes: u64| (bytes as f64 * 8e9 / outcome.window_ns.max(1) as f64).round() as u64;
    Traffic {
        offered_bps: bps(counters.bytes + counters.dropped_bytes),
        rate_bps: bps(window_bytes),
        packets: counters.packets,
        bytes: counters.bytes,
        drops: counters.drops,
        marks: counters.marks,
    }
}

fn add_children_to_parents(outcome: &mut Outcome, tree: &Tree) {
    for (child, class) in tree.classes.iter().enumerate().rev() {
        if let Some(ClassId(parent)) = class.parent {
            let (parent, counters) = (parent as usize, outcome.counters[child]);
            outcome.counters[parent] += counters;
            outcome.window_bytes[parent] += outcome.window_bytes[child];
            outcome.recorder.delays.merge(child, parent);
        }
    }
}

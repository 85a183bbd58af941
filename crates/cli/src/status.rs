//! `fairwire status`: one reading of the running daemon.

use std::fmt;

use anyhow::ensure;
use fairwire_daemon::control::{Class, Lane, Port, Summary, Thread, Traffic};
use serde::Serialize;

use crate::figures;
use crate::report::Report;
use crate::table::{Cells, Row};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Args {
    /// Only this class, and those below it
    class: Option<String>,
    /// Only the classes that are sending or have a backlog
    #[arg(long)]
    active: bool,
    #[command(flatten)]
    target: Target,
}

pub fn run(args: &Args, report: &mut Report) -> anyhow::Result<()> {
    let status = args.target.connect()?.status()?;
    let (summary, name) = (&status.summary, args.class.as_deref());
    if let Some(name) = name {
        let exists = status.classes().any(|class| class.name == name);
        ensure!(exists, "no class is named {name:?}");
    }
    let rows = summary.lanes.iter().flat_map(|lane| {
        let way = lane.direction();
        subtree(status.classes(), name).map(move |class| ClassRow {
            kind: "class",
            direction: way.name(),
            class: class.name,
            parent: class.parent,
            depth: class.depth,
            figures: Figures::from(&class.traffic[way as usize]),
        })
    });
    let is_active = |row: &ClassRow| row.figures.rate_bps > 0 || row.figures.backlog > 0;
    report.table(rows.filter(|row| !args.active || is_active(row)))?;
    if args.class.is_some() {
        return Ok(());
    }

    report.text("")?;
    report.table(summary.lanes.iter().map(LinkRow::from))?;
    ports(&summary.ports, report)?;
    report.text("")?;
    let threads = summary.threads.iter();
    report.table(threads.map(|thread| ThreadRow {
        kind: "thread",
        thread,
    }))?;
    report.text("")?;
    Ok(report.row(&DaemonRow::from(summary))?)
}

/// A daemon that serves only clients has none.
pub fn ports(ports: &[Port], report: &mut Report) -> std::io::Result<()> {
    if ports.is_empty() {
        return Ok(());
    }
    report.text("")?;
    report.table(ports.iter().map(|port| PortRow { kind: "port", port }))
}

/// The class of this name and those below it, or all of them if there is no name.
fn subtree<'a>(
    all: impl Iterator<Item = Class<'a>>,
    name: Option<&str>,
) -> impl Iterator<Item = Class<'a>> {
    let mut top = None;
    all.skip_while(move |class| name.is_some_and(|name| class.name != name))
        .take_while(move |class| {
            let is_within = top.is_none_or(|top| class.depth > top);
            top = top.or(name.map(|_| class.depth));
            is_within
        })
}

#[derive(Serialize)]
struct Figures {
    rate_bps: u64,
    ceiling_bps: u64,
    packets: u64,
    bytes: u64,
    backlog: u64,
    drops: u64,
    codel_drops: u64,
    limit_drops: u64,
    full_drops: u64,
    stale_drops: u64,
    marks: u64,
    delay_p50_us: Option<u32>,
    delay_p90_us: Option<u32>,
    delay_p99_us: Option<u32>,
}

impl From<&Traffic> for Figures {
    fn from(traffic: &Traffic) -> Self {
        let [codel_drops, limit_drops, full_drops, stale_drops] = traffic.drops;
        let delay = |at: usize| traffic.delays.map(|delays| delays[at]);
        Self {
            rate_bps: traffic.rate,
            ceiling_bps: traffic.ceiling,
            packets: traffic.packets,
            bytes: traffic.bytes,
            backlog: traffic.backlog,
            drops: traffic.dropped(),
            codel_drops,
            limit_drops,
            full_drops,
            stale_drops,
            marks: traffic.marks,
            delay_p50_us: delay(0),
            delay_p90_us: delay(1),
            delay_p99_us: delay(2),
        }
    }
}

#[derive(Serialize)]
struct ClassRow<'a> {
    kind: &'static str,
    direction: &'static str,
    class: &'a str,
    parent: Option<&'a str>,
    #[serde(skip)]
    depth: u8,
    #[serde(flatten)]
    figures: Figures,
}

impl Row for ClassRow<'_> {
    const HEADINGS: &'static [&'static str] = &[
        "way", "class", "rate", "packets", "backlog", "codel", "limit", "full", "stale", "marks",
        "p50", "p90", "p99",
    ];
    const LEFT: usize = 2;

    fn cells(&self, cells: &mut Cells) {
        let it = &self.figures;
        cells.add(self.direction);
        cells.add_indented(self.class, self.depth.into());
        cells.add(figures::rate(it.rate_bps));
        cells.extend([it.packets, it.backlog, it.codel_drops, it.limit_drops]);
        cells.extend([it.full_drops, it.stale_drops, it.marks]);
        cells.extend([it.delay_p50_us, it.delay_p90_us, it.delay_p99_us].map(figures::delay));
    }
}

#[derive(Serialize)]
struct LinkRow {
    kind: &'static str,
    direction: &'static str,
    rate_bps: u64,
    ceiling_bps: u64,
    #[serde(rename = "in")]
    entered: u64,
    out: u64,
    dropped: u64,
    queued: u64,
}

impl From<&Lane> for LinkRow {
    fn from(lane: &Lane) -> Self {
        Self {
            kind: "link",
            direction: lane.direction().name(),
            rate_bps: lane.traffic.rate,
            ceiling_bps: lane.traffic.ceiling,
            entered: lane.account.entered,
            out: lane.account.sent,
            dropped: lane.account.dropped,
            queued: lane.account.queued,
        }
    }
}

impl Row for LinkRow {
    const HEADINGS: &'static [&'static str] =
        &["link", "rate", "of", "in", "out", "dropped", "queued"];

    fn cells(&self, cells: &mut Cells) {
        cells.add(self.direction);
        cells.extend([self.rate_bps, self.ceiling_bps].map(figures::rate));
        cells.extend([self.entered, self.out, self.dropped, self.queued]);
    }
}

#[derive(Serialize)]
struct PortRow<'a> {
    kind: &'static str,
    #[serde(flatten)]
    port: &'a Port,
}

impl Row for PortRow<'_> {
    const HEADINGS: &'static [&'static str] = &["interface", "lost receiving", "lost sending"];

    fn cells(&self, cells: &mut Cells) {
        cells.add(&self.port.interface);
        cells.extend([self.port.lost_receiving, self.port.lost_sending]);
    }
}

#[derive(Serialize)]
struct ThreadRow<'a> {
    kind: &'static str,
    #[serde(flatten)]
    thread: &'a Thread,
}

impl Row for ThreadRow<'_> {
    const HEADINGS: &'static [&'static str] = &["thread", "CPU", "load"];

    fn cells(&self, cells: &mut Cells) {
        cells.add(&self.thread.name);
        cells.add(figures::percent(self.thread.cpu));
        cells.add_or(self.thread.load.map(figures::percent), "-");
    }
}

#[derive(Serialize)]
struct DaemonRow<'a> {
    kind: &'static str,
    process: u32,
    file: &'a str,
    uptime_seconds: f64,
    reloads: u64,
    refused_reloads: u64,
    refusal: Option<&'a str>,
    clients: Option<usize>,
}

impl<'a> From<&'a Summary> for DaemonRow<'a> {
    fn from(summary: &'a Summary) -> Self {
        Self {
            kind: "daemon",
            process: summary.process,
            file: &summary.file,
            uptime_seconds: summary.uptime_seconds,
            reloads: summary.reloads,
            refused_reloads: summary.refused_reloads,
            refusal: summary.refusal.as_deref(),
            clients: summary.clients,
        }
    }
}

impl fmt::Display for DaemonRow<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (process, file, reloads) = (self.process, self.file, self.reloads);
        let uptime = figures::uptime(self.uptime_seconds);
        write!(
            f,
            "process {process}, up {uptime}, {reloads} reload(s) of {file}"
        )?;
        (self.clients.iter()).try_for_each(|count| write!(f, ", {count} client(s)"))?;
        let mut refusal = self.refusal.iter();
        refusal.try_for_each(|reason| write!(f, "\nthe last reload was refused: {reason}"))
    }
}

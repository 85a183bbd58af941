//! `fairwire check`: validates a configuration, and prints its tree.

use std::fmt;
use std::path::PathBuf;

use fairwire_config::units::BitRate;
use fairwire_config::{Config, Direction};
use fairwire_sched::Queue;
use serde::Serialize;

use crate::load;
use crate::outline::{self, BothWays, Entry};
use crate::report::Report;
use crate::table::{Cells, Row};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let config = load::config(&args.config)?;
    report.row(&LinkRow::new(&config))?;
    report.text("")?;

    let tree = |direction| &config.policy(direction).tree;
    let minimums = Direction::BOTH.map(|direction| {
        let granted = tree(direction)
            .minimums()
            .into_iter()
            .map(|minimum| minimum.granted);
        granted.collect::<Vec<u64>>()
    });
    let mut rules = vec![0; config.names.iter().len()];
    for site in &config.rules {
        rules[site.class.index()] = site.number;
    }
    let is_leaf = config.policy(Direction::Down).are_leaves();
    report.table(outline::entries(&config).map(|entry| {
        let index = entry.id.index();
        let class = &tree(Direction::Down).classes[index];
        ClassRow {
            entry,
            weight: (!class.delegates).then_some(class.weight.get()),
            priority: (!class.express && !class.delegates).then_some(class.priority),
            min_bps: BothWays::new(|way| {
                Some(minimums[way as usize][index]).filter(|&min| min > 0)
            }),
            max_bps: BothWays::new(|way| {
                let cap = class.express.then_some(config.policy(way).control.rate);
                Some(cap.or(tree(way).classes[index].max)?.bits_per_second())
            }),
            algorithm: class.algorithm.map(|kind| kind.name()),
            queue: is_leaf[index].then_some(match class.queue {
                Queue::Fifo { .. } => "fifo",
                Queue::FlowCodel => "fq-codel",
            }),
            rules: rules[index],
        }
    }))?;
    Ok(())
}

#[derive(Serialize)]
struct LinkRow {
    between: Option<[String; 2]>,
    egress: Option<String>,
    rate_bps: BothWays<u64>,
    algorithm: &'static str,
    io: Option<String>,
    overhead_bytes: i32,
    min_frame: u32,
    cells: Option<&'static str>,
    classes: usize,
    warnings: usize,
}

impl LinkRow {
    fn new(config: &Config) -> Self {
        let down = config.policy(Direction::Down);
        Self {
            between: config.link.names().filter(|_| config.link.egress.is_none()),
            egress: config.link.egress.clone(),
            rate_bps: BothWays::new(|way| config.policy(way).tree.rate.bits_per_second()),
            algorithm: down.tree.algorithm.name(),
            io: config.link.back_end().map(|io| io.to_string()),
            overhead_bytes: down.overhead.bytes,
            min_frame: down.overhead.min_frame,
            cells: match down.overhead.cells {
                fairwire_sched::Cells::None => None,
                fairwire_sched::Cells::Atm => Some("atm"),
                fairwire_sched::Cells::Ptm => Some("ptm"),
            },
            classes: down.tree.classes.len(),
            warnings: config.warnings.len(),
        }
    }
}

impl fmt::Display for LinkRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (down, up) = (BitRate(self.rate_bps.down), BitRate(self.rate_bps.up));
        write!(
            f,
            "link: {down} down, {up} up, shared by {}",
            self.algorithm
        )?;
        if let Some([first, second]) = &self.between {
            write!(f, "; down is from {first} to {second}")?;
            self.io.iter().try_for_each(|io| write!(f, ", over {io}"))?;
        }
        if let Some(interface) = &self.egress {
            write!(f, "; only up is used, for what leaves by {interface}")?;
        }
        write!(f, "\ncharge: each frame {:+} bytes", self.overhead_bytes)?;
        if self.min_frame > 0 {
            write!(f, ", at least {}", self.min_frame)?;
        }
        self.cells
            .map_or(Ok(()), |cells| write!(f, ", in {cells} cells"))
    }
}

#[derive(Serialize)]
struct ClassRow<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    /// `None` if its children borrow in its place.
    weight: Option<u32>,
    /// Likewise, and for the control class, which goes before any.
    priority: Option<u8>,
    /// As granted: raised to its children's, and shrunk to fit.
    min_bps: BothWays<Option<u64>>,
    max_bps: BothWays<Option<u64>>,
    algorithm: Option<&'static str>,
    queue: Option<&'static str>,
    rules: u32,
}

impl Row for ClassRow<'_> {
    const HEADINGS: &'static [&'static str] = &[
        "class",
        "holds",
        "weight",
        "priority",
        "min (down / up)",
        "max (down / up)",
        "rules",
    ];
    const LEFT: usize = 2;

    fn cells(&self, cells: &mut Cells) {
        cells.add_indented(self.entry.class, self.entry.depth);
        match (self.queue, self.algorithm) {
            (None, Some(algorithm)) => cells.add(format_args!("classes, by {algorithm}")),
            (queue, _) => cells.add_or(queue, "classes"),
        }
        cells.add_or(self.weight, "children");
        cells.add_or(self.priority, self.weight.map_or("children", |_| "first"));
        let rate = |&bits: &Option<u64>| {
            fmt::from_fn(move |f| match bits {
                Some(bits) => write!(f, "{}", BitRate(bits)),
                None => f.write_str("-"),
            })
        };
        cells.extend([&self.min_bps, &self.max_bps].map(|both| both.show(rate)));
        cells.add(self.rules);
    }
}

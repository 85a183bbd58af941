//! `fairwire run`: shapes between two interfaces until it is told to stop.

use std::path::PathBuf;
use std::thread;

use fairwire_config::units::BitRate;
use fairwire_config::{Config, Direction};
use fairwire_daemon::control::{self, Daemon, Handle, Port};
use fairwire_daemon::crew::warn_of_shedding;
use fairwire_daemon::live::{Shaper, Totals};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::report::Report;
use crate::table::{Cells, Row};
use crate::{load, privileges, status};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    // Caught from the start, so that no signal leaves an interface half set up.
    let (handle, inbox) = control::channel();
    pass_on_signals(handle)?;
    let config = load::config(&args.config)?;
    let shaper = Shaper::open(&config)?;
    let threads = shaper.threads();
    let mut daemon = Daemon::new(shaper, config, &args.config, inbox)?;
    privileges::reduce(daemon.config(), &args.config);
    tracing::info!("shaping {} on {threads} thread(s)", task(daemon.config()));

    daemon.serve()?;
    tracing::info!("draining the queues; signal again to stop at once");
    let (totals, config) = daemon.stop()?;
    totals.inspection.iter().for_each(warn_of_shedding);
    summarise(&totals, &config, report)
}

fn task(config: &Config) -> String {
    let [down, up] = Direction::BOTH.map(|way| BitRate::from(config.policy(way).tree.rate));
    let link = &config.link;
    let over = (link.back_end()).map_or_else(String::new, |io| format!(" over {io}"));
    match (&link.egress, link.names()) {
        (Some(name), _) => format!("what leaves by {name} at {up},"),
        (_, Some([from, to])) => format!("{from} to {to} at {down} and back at {up},{over}"),
        (_, None) => format!("for clients at {down} down and {up} up,"),
    }
}

/// SIGHUP reloads, and SIGINT and SIGTERM stop.
fn pass_on_signals(daemon: Handle) -> anyhow::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let pass_on = move |signal| match signal {
        SIGHUP => daemon.hang_up(),
        _ => daemon.stop(),
    };
    let thread = thread::Builder::new().name("signals".into());
    thread.spawn(move || signals.forever().for_each(pass_on))?;
    Ok(())
}

fn summarise(totals: &Totals, config: &Config, report: &mut Report) -> anyhow::Result<()> {
    report.table(
        totals
            .classes
            .iter()
            .map(|&(direction, class, counters)| ClassRow {
                direction: direction.name(),
                class: config.names.get(class),
                packets: counters.packets,
                bytes: counters.bytes,
                drops: counters.drops,
                marks: counters.marks,
            }),
    )?;
    let names = config.link.names().into_iter().flatten();
    let ports = Vec::from_iter(names.zip(totals.losses).map(Port::from));
    Ok(status::ports(&ports, report)?)
}

#[derive(Serialize)]
struct ClassRow<'a> {
    direction: &'static str,
    class: &'a str,
    packets: u64,
    bytes: u64,
    drops: u64,
    marks: u64,
}

impl Row for ClassRow<'_> {
    const HEADINGS: &'static [&'static str] =
        &["direction", "class", "packets", "bytes", "drops", "marks"];
    const LEFT: usize = 2;

    fn cells(&self, cells: &mut Cells) {
        cells.extend([self.direction, self.class]);
        cells.extend([self.packets, self.bytes, self.drops, self.marks]);
    }
}

//! `fairwire run`: shapes between two interfaces until it is told to stop.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use fairwire_config::units::BitRate;
use fairwire_config::{Config, Direction};
use fairwire_daemon::crew::warn_of_shedding;
use fairwire_daemon::live::{Shaper, Totals};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::load;
use crate::report::{Report, Row};

const SUPERVISE_EVERY: Duration = Duration::from_millis(500);

/// Nothing new crosses while the queues drain, so a long backlog is not worth its wait.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    // Caught from the start, so that no signal leaves an interface half set up.
    let stops = stop_requests()?;
    let config = load::config(&args.config)?;
    let mut shaper = Shaper::open(&config)?;
    let names = config.link.names().unwrap_or_default();
    let [down, up] = Direction::BOTH.map(|way| BitRate::from(config.policy(way).tree.rate));
    tracing::info!(
        "shaping {} to {} at {down} and back at {up}, over {} on {} thread(s)",
        names[0],
        names[1],
        config.link.io,
        shaper.threads()
    );

    while stops.recv_timeout(SUPERVISE_EVERY).is_err() {
        shaper.supervise()?;
    }
    tracing::info!("draining the queues; signal again to stop at once");
    let start = Instant::now();
    let totals = shaper.stop(|| start.elapsed() < LONGEST_DRAIN && stops.try_recv().is_err())?;
    totals.inspection.iter().for_each(warn_of_shedding);
    summarise(&totals, &config, &names, report)
}

/// A message for each SIGINT and SIGTERM.
fn stop_requests() -> anyhow::Result<Receiver<()>> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let (request, requests) = mpsc::channel();
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            for signal in &mut signals {
                if signal == SIGHUP {
                    tracing::warn!("ignoring SIGHUP: restart to apply a changed configuration");
                } else if request.send(()).is_err() {
                    return;
                }
            }
        })?;
    Ok(requests)
}

fn summarise(
    totals: &Totals,
    config: &Config,
    names: &[String; 2],
    report: &mut Report,
) -> anyhow::Result<()> {
    report.stream(
        totals
            .classes
            .iter()
            .map(|&(direction, class, counters)| ClassRow {
                direction: direction.to_string(),
                class: config.names.get(class),
                packets: counters.packets,
                bytes: counters.bytes,
                drops: counters.drops,
                marks: counters.marks,
            }),
    )?;
    report.text("")?;
    report.stream(
        names
            .iter()
            .zip(totals.losses)
            .map(|(interface, losses)| PortRow {
                interface,
                lost_receiving: losses.receive,
                lost_sending: losses.send,
            }),
    )?;
    Ok(())
}

#[derive(Serialize)]
struct ClassRow<'a> {
    direction: String,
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

    fn cells(&self) -> Vec<String> {
        let counts = [self.packets, self.bytes, self.drops, self.marks].map(|n| n.to_string());
        [self.direction.clone(), self.class.to_owned()]
            .into_iter()
            .chain(counts)
            .collect()
    }
}

#[derive(Serialize)]
struct PortRow<'a> {
    interface: &'a str,
    lost_receiving: u64,
    lost_sending: u64,
}

impl Row for PortRow<'_> {
    const HEADINGS: &'static [&'static str] = &["interface", "lost receiving", "lost sending"];

    fn cells(&self) -> Vec<String> {
        let (receiving, sending) = (self.lost_receiving, self.lost_sending);
        vec![
            self.interface.to_owned(),
            receiving.to_string(),
            sending.to_string(),
        ]
    }
}

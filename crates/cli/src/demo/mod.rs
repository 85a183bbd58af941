//! `fairwire demo`: the same overload through fair scheduling and through one FIFO.
//!
//! The [`cast`]'s [`traffic`] crosses a private [`network`], shaped by the daemon that `run`
//! starts. Every figure in the [`results`] comes from the receivers' [`tally`].

mod cast;
mod network;
mod results;
mod tally;
mod traffic;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fairwire_buffer::Pool;
use fairwire_config::Config;
use fairwire_daemon::live::{self, Shaper};
use fairwire_port::{MemoryPort, Port};

use crate::report::Report;
use network::Network;
use results::{Medium, Trial};
use tally::Tally;

/// How long the transfers may take to connect.
const START: Duration = Duration::from_secs(4);
/// TCP finds its rate, and queues fill, before anything is measured.
const SETTLE: Duration = Duration::from_secs(1);
const MEASURE: Duration = Duration::from_secs(4);
/// A datagram that has not arrived this long after the measurement is lost.
const GRACE: Duration = Duration::from_millis(400);

#[derive(clap::Args)]
pub struct Args {}

/// What the shaper stands between.
enum Ends {
    /// The interfaces that the configuration names.
    Veth,
    Memory([Arc<dyn Port>; 2], Pool),
}

impl Ends {
    fn shape(&self, config: &Config) -> anyhow::Result<Shaper> {
        Ok(match self {
            Self::Veth => Shaper::open(config)?,
            Self::Memory(ports, pool) => Shaper::over(config, ports.clone(), pool)?,
        })
    }
}

pub fn run(_: Args, report: &mut Report) -> anyhow::Result<()> {
    let (fair, fifo) = (cast::fair()?, cast::fifo()?);
    let tally = Arc::new(Tally::new());
    let real = Network::enter().and_then(|network| Ok((network, Ends::Veth.shape(&fair)?)));
    let (medium, ends, shaper) = match real {
        Ok((network, shaper)) => {
            traffic::over_sockets(&network, &tally).context("cannot start the traffic")?;
            (Medium::Veth, Ends::Veth, shaper)
        }
        Err(reason) => {
            tracing::warn!("{reason:#}; the demo runs over in-memory ports instead");
            let ends = memory_ends(&fair, &tally)?;
            let shaper = ends.shape(&fair)?;
            (Medium::Memory, ends, shaper)
        }
    };
    report.text(medium.introduction())?;
    report.flush()?;

    // FIFO comes second, because TCP would be slow to recover from it.
    let fair = measure("fair scheduling", shaper, &tally)?;
    let fifo = measure("one FIFO", ends.shape(&fifo)?, &tally)?;
    tally.end();
    Ok(results::print(medium, &fair, &fifo, report)?)
}

fn memory_ends(config: &Config, tally: &Arc<Tally>) -> anyhow::Result<Ends> {
    let pool = live::pool(config, 0)?;
    let cable = || MemoryPort::pair(1, 2048);
    let ((sender, wan), (lan, receiver)) = (cable()?, cable()?);
    traffic::in_memory([sender, receiver], &pool, tally)?;
    Ok(Ends::Memory([Arc::new(wan), Arc::new(lan)], pool))
}

fn measure(name: &str, shaper: Shaper, tally: &Tally) -> anyhow::Result<Trial> {
    tracing::info!("measuring {name} for {} s", MEASURE.as_secs());
    let start = Instant::now();
    while tally.read().bits.contains(&0) {
        tally.check()?;
        ensure!(start.elapsed() < START, "no traffic crosses the shaper");
        thread::sleep(Duration::from_millis(10));
    }
    thread::sleep(SETTLE);
    let before = tally.read();
    thread::sleep(MEASURE);
    let after = tally.read();
    thread::sleep(GRACE);
    shaper.stop(|| false)?;
    tally.check()?;
    let delays = tally.light_delays(before.at, after.at);
    Ok(Trial::new(&before, &after, delays))
}

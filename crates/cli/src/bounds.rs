//! `fairwire bounds`: what each class is guaranteed, whatever the others send.

use std::path::PathBuf;
use std::time::Duration;

use fairwire_config::Direction;
use fairwire_config::units::{self, BitRate, Time};
use fairwire_sched::{Nanos, bounds};
use serde::Serialize;

use crate::load;
use crate::outline::{self, Entry};
use crate::report::Report;
use crate::table::{Cells, Row};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
    /// Only this direction: down or up
    #[arg(long)]
    direction: Option<Direction>,
    /// The largest frame, or piece of an offloaded frame, without its checksum
    #[arg(long, value_name = "BYTES", default_value_t = 1514, value_parser = clap::value_parser!(u32).range(1..=512 << 10))]
    frame: u32,
    /// The time between two scans of the arbiter [default: the link's latency]
    #[arg(long, value_name = "TIME", value_parser = units::time)]
    scan: Option<Duration>,
    /// The time between two rounds of a dispatcher thread; `run` sends within the scan
    #[arg(long, value_name = "TIME", default_value = "0us", value_parser = units::time)]
    dispatch: Duration,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let config = load::config(&args.config)?;
    let nanos = |time: Duration| Nanos(time.as_nanos() as u64);
    let scan = nanos(args.scan.unwrap_or(config.link.latency_or_default()));
    report.text(format_args!(
        "For frames of up to {} bytes. Live, the link is scanned every {}.",
        args.frame,
        Time(scan)
    ))?;
    for direction in outline::directions(args.direction) {
        let policy = config.policy(direction);
        let (rate, largest) = (policy.tree.rate, policy.overhead.charge(args.frame));
        let bounds = policy.tree.bounds(largest);
        let live = |lag| bounds::pipeline(lag, rate, largest, scan, nanos(args.dispatch));
        report.text(format_args!("\n{direction}, {}:", BitRate::from(rate)))?;
        report.table(outline::entries(&config).map(|entry| {
            let bound = bounds[entry.id.index()];
            let is_control = entry.id == policy.control.class;
            BoundRow {
                entry,
                direction: direction.name(),
                rate_bps: if is_control {
                    policy.control.rate.bits_per_second()
                } else {
                    bound.rate
                },
                lag_ns: bound.lag.map(|lag| lag.0),
                live_lag_ns: bound.lag.map(|lag| live(lag).0),
            }
        }))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct BoundRow<'a> {
    #[serde(flatten)]
    entry: Entry<'a>,
    direction: &'static str,
    rate_bps: u64,
    /// Behind the fluid schedule. `None` if the class can be starved.
    lag_ns: Option<u64>,
    /// With the arbiter's and the dispatchers' rounds added.
    live_lag_ns: Option<u64>,
}

impl Row for BoundRow<'_> {
    const HEADINGS: &'static [&'static str] = &["class", "guaranteed rate", "worst lag", "live"];

    fn cells(&self, cells: &mut Cells) {
        cells.add_indented(self.entry.class, self.entry.depth);
        cells.add_or(self.lag_ns.map(|_| BitRate(self.rate_bps)), "none");
        for lag in [self.lag_ns, self.live_lag_ns] {
            cells.add_or(lag.map(|lag| Time(Nanos(lag))), "none");
        }
    }
}

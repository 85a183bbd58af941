//! `bench reload` and `bench status`: what looking after the daemon costs its forwarding.
//!
//! Both run the whole daemon on the real clock, with a provider's file, between ports in memory that
//! keep a fixed backlog. They ask through its control socket, as the commands do.

mod ports;
mod rig;

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::{Error, Report};
use rig::Rig;

/// What a full frame is charged, in bits.
const FULL_FRAME: f64 = 1538.0 * 8.0;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many, each with a maximum, an IPv4 address and an IPv6 prefix, in sites with a maximum
    #[arg(long, default_value = "100000", value_parser = clap::value_parser!(u32).range(1000..=2_000_000))]
    subscribers: u32,
    /// Frames that stand in the queues
    #[arg(long, default_value = "150000", value_parser = clap::value_parser!(u64).range(1000..=200_000))]
    backlog: u64,
    /// How many reloads or readings
    #[arg(long, default_value = "5", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    times: u32,
}

/// A 10 Gbit/s link is kept full of long frames. A pause is a time in which none leaves.
pub fn reload(args: &Args, report: &mut Report) -> Result<(), Error> {
    let rig = Rig::start(args, ("10gbit", 1514))?;
    let (mut pauses, mut idle_pauses, mut seconds, mut used) = (vec![], vec![], vec![], vec![]);
    for round in 0..args.times {
        rig.rewrite(round % 2 == 0)?;
        rig.gauge.take_longest_pause();
        let (took, rate) = timed(&rig, || {
            rig.remote()?.reload().map(drop).map_err(Into::into)
        })?;
        pauses.push(rig.gauge.take_longest_pause());
        sleep(took);
        idle_pauses.push(rig.gauge.take_longest_pause());
        seconds.push(took.as_secs_f64());
        used.push(100.0 * rate * FULL_FRAME / 10e9);
    }
    rig.finish()?;
    let longest = |pauses: &[f64]| pauses.iter().copied().fold(0.0, f64::max);
    report.row(json!({
        "measured": "in memory",
        "subscribers": args.subscribers,
        "backlog": args.backlog,
        "pause_us": median(&mut pauses),
        "worst_pause_us": longest(&pauses),
        "pause_without_us": median(&mut idle_pauses),
        "worst_pause_without_us": longest(&idle_pauses),
        "seconds": median(&mut seconds),
        "link_used_percent": median(&mut used),
    }))
}

/// One thread forwards short frames as fast as it can. The frames that it falls behind during a
/// reading, against its speed just before and after, are that reading's cost.
pub fn status(args: &Args, report: &mut Report) -> Result<(), Error> {
    let rig = Rig::start(args, ("100gbit", 60))?;
    let rest = |time| {
        timed(&rig, || {
            sleep(time);
            Ok(())
        })
    };
    // The daemon would answer a sooner request from the last reading.
    let period = Duration::from_millis(20) + Duration::from_micros(10) * args.subscribers;
    let (mut costs, mut speeds, mut seconds) = (vec![], vec![], vec![]);
    for _ in 0..args.times {
        sleep(period * 3 / 4);
        let (_, before) = rest(period / 8)?;
        let (took, during) = timed(&rig, || {
            rig.remote()?.status().map(drop).map_err(Into::into)
        })?;
        let (_, after) = rest(period / 8)?;
        let speed = f64::midpoint(before, after);
        costs.push(took.as_secs_f64() * (1.0 - during / speed));
        speeds.push(speed / 1e6);
        seconds.push(took.as_secs_f64());
    }
    rig.finish()?;
    report.row(json!({
        "measured": "in memory",
        "subscribers": args.subscribers,
        "mpps": median(&mut speeds),
        "seconds": median(&mut seconds),
        "forwarding_lost_ms": 1e3 * median(&mut costs),
        "period_seconds": period.as_secs_f64(),
        "cost_percent": 100.0 * median(&mut costs) / period.as_secs_f64(),
    }))
}

/// How long `work` takes, and the frames that leave a second meanwhile.
fn timed(rig: &Rig, work: impl FnOnce() -> Result<(), Error>) -> Result<(Duration, f64), Error> {
    let (start, before) = (Instant::now(), rig.gauge.sent());
    work()?;
    let (took, sent) = (start.elapsed(), rig.gauge.sent() - before);
    Ok((took, sent as f64 / took.as_secs_f64()))
}

fn median(values: &mut [f64]) -> f64 {
    *values
        .select_nth_unstable_by(values.len() / 2, f64::total_cmp)
        .1
}

//! `bench subscribers`: a provider's frames through the daemon's own lane, on one core.
//!
//! Each frame is written into a buffer, parsed, classified, hashed, queued by flow under CoDel,
//! scheduled through the tree, counted and freed. The link's clock is virtual and frames arrive on
//! it at 14.88 Mpps, so the queues are the same however fast the machine gets through them.

pub(crate) mod provider;

use std::time::Duration;

use fairwire_buffer::{Frame, Pool};
use fairwire_config::{Config, Direction, Source};
use fairwire_daemon::lane::{self, Intake, Outlet};
use fairwire_metronome::clock;
use fairwire_packet::FlowHasher;
use fairwire_sched::Nanos;
use serde_json::json;

use crate::meter::{self, Meter};
use crate::{Error, Report, cores};
use provider::{Load, Provider, Traffic};

/// As many as the daemon takes from a port at once.
const BURST: usize = 64;
/// A 64-byte frame lasts 67.2 ns at 10 Gbit/s.
const FRAME_PICOS: u64 = 67_200;
/// Frames that arrive at the start, and so stand in the queues, as in the rte_sched peer.
const BACKLOG: u64 = 2048;
/// Frames before the warm-up, where queues grow: enough for an overload to fill the pool.
const SETTLING: u64 = 2_500_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How many, each with a maximum, an IPv4 address and an IPv6 prefix, in sites with a maximum
    #[arg(long, default_value = "100000", value_parser = clap::value_parser!(u32).range(1..=2_000_000))]
    subscribers: u32,
    #[arg(long, value_enum, default_value = "line-rate")]
    load: Load,
    /// The percentage of frames that are IPv6, and so two bytes longer
    #[arg(long, default_value = "0", value_parser = clap::value_parser!(u8).range(0..=100))]
    ipv6: u8,
    /// Measure memory instead, once a frame has reached every subscriber in each direction
    #[arg(long, conflicts_with_all = ["load", "ipv6"])]
    memory: bool,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = meter::seconds)]
    seconds: Duration,
    #[command(flatten)]
    quota: meter::Quota,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let provider = Provider::new(args.subscribers, args.load);
    let row = match args.memory {
        true => memory(&provider)?,
        false => cores::on_one(|| speed(&provider, args))??,
    };
    report.row(row)
}

fn speed(provider: &Provider, args: &Args) -> Result<serde_json::Value, Error> {
    let config = compile(provider)?;
    let mut rig = Rig::new(&config, Direction::Down)?;
    let mut traffic = Traffic::new(provider, Direction::Down, args.ipv6);
    let mut replay = traffic.clone();
    while args.load != Load::LineRate && rig.offered < SETTLING {
        rig.burst(|intake| traffic.frame(intake.cache()))?;
    }
    let mut meter = Meter::start_or_count(args.seconds, args.quota, rig.offered);
    rig.stages = [0; 2];
    let before = rig.offered;
    while meter.running(rig.offered) {
        rig.burst(|intake| traffic.frame(intake.cache()))?;
    }
    let [intake_ns, outlet_ns] = rig
        .stages
        .map(|nanos| nanos as f64 / (rig.offered - before) as f64);
    let (queued, totals) = (rig.outlet.queued(), rig.outlet.totals());

    let mut offered = vec![0; args.subscribers as usize];
    for _ in 0..rig.offered {
        offered[replay.draw().subscriber as usize] += 1;
    }
    rig.audit(&config, &offered)?;
    Ok(json!({
        "measured": "in memory",
        "subscribers": args.subscribers,
        "load": args.load,
        "ipv6_percent": args.ipv6,
        "mpps": meter.mpps(),
        "ns_per_packet": 1e3 / meter.mpps(),
        "intake_ns": intake_ns,
        "outlet_ns": outlet_ns,
        "queued": queued,
        "dropped_percent": 100.0 * totals.drops as f64 / rig.offered as f64,
    }))
}

fn memory(provider: &Provider) -> Result<serde_json::Value, Error> {
    let before = resident("VmRSS")?;
    let config = compile(provider)?;
    let mut rigs = Vec::new();
    for direction in Direction::BOTH {
        let (mut rig, traffic) = (
            Rig::new(&config, direction)?,
            Traffic::new(provider, direction, 0),
        );
        let mut offered = vec![0; provider.subscribers as usize];
        let mut next = 0;
        while rig.offered < provider.subscribers.into() {
            rig.burst(|intake| {
                let subscriber = next;
                next = (next + 1) % provider.subscribers;
                offered[subscriber as usize] += 1;
                traffic.frame_to(subscriber, intake.cache())
            })?;
        }
        rigs.push((rig, offered));
    }
    let each = |bytes: u64| bytes.saturating_sub(before) / u64::from(provider.subscribers);
    let (steady, peak) = (each(resident("VmRSS")?), each(resident("VmHWM")?));
    for (rig, offered) in &mut rigs {
        rig.audit(&config, offered)?;
    }
    Ok(json!({
        "measured": "in memory",
        "subscribers": provider.subscribers,
        "steady_bytes_each": steady,
        "peak_bytes_each": peak,
    }))
}

fn compile(provider: &Provider) -> Result<Config, Error> {
    Ok(Config::compile(&Source::new(
        "provider",
        provider.to_string(),
    )?)?)
}

/// One of the sizes in the process's status, in bytes.
fn resident(name: &str) -> Result<u64, Error> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find(|line| line.starts_with(name));
    let kibibytes = line.and_then(|line| line.split_whitespace().nth(1));
    Ok(kibibytes
        .ok_or("the kernel does not report memory")?
        .parse::<u64>()?
        << 10)
}

/// A lane with its clock, and no port on either side.
struct Rig {
    intake: Intake,
    outlet: Outlet,
    frames: Vec<Frame>,
    offered: u64,
    /// The time spent in the intake, which many threads can run, and in the outlet, which one does.
    stages: [u64; 2],
}

impl Rig {
    fn new(config: &Config, direction: Direction) -> Result<Self, Error> {
        let policy = config.policy(direction);
        let pool = Pool::new(lane::capacity(policy.tree.limits, 1))?;
        let outlet = Outlet::new(policy, &pool, FlowHasher::random())?;
        Ok(Self {
            intake: outlet.intake()?,
            outlet,
            frames: Vec::with_capacity(BURST),
            offered: 0,
            stages: [0; 2],
        })
    }

    /// One burst arrives, and all whose time has come leave.
    #[inline]
    fn burst(
        &mut self,
        mut receive: impl FnMut(&mut Intake) -> Option<Frame>,
    ) -> Result<(), Error> {
        let now = Nanos(self.offered.saturating_sub(BACKLOG) * FRAME_PICOS / 1000);
        for _ in 0..BURST {
            self.frames
                .push(receive(&mut self.intake).ok_or("the pool ran out")?);
        }
        self.offered += BURST as u64;
        let start = clock::now();
        self.intake.accept(now, &mut self.frames);
        let classified = clock::now();
        self.outlet.scan_with(now, &mut self.intake, usize::MAX);
        self.stages[0] += classified - start;
        self.stages[1] += clock::now() - classified;
        self.outlet.take(&mut self.frames);
        for frame in self.frames.drain(..) {
            self.intake.cache().free(frame);
        }
        Ok(())
    }

    /// Ends the run, and fails unless every frame is on its own subscriber's account.
    fn audit(&mut self, config: &Config, offered: &[u64]) -> Result<(), Error> {
        self.outlet.close();
        for leaf in config.policy(Direction::Down).leaves() {
            let (name, counters) = (config.names.get(leaf), self.outlet.counters(leaf));
            let expected =
                provider::subscriber_named(name).map_or(0, |subscriber| offered[subscriber]);
            let counted = counters.packets + counters.drops;
            if counted != expected {
                return Err(
                    format!("{name} was offered {expected} frames, and counted {counted}").into(),
                );
            }
        }
        Ok(())
    }
}

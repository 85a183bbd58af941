//! The grid of trials that makes up each experiment.

use std::time::Duration;

use fairwire_metronome::{Settings, Wait};
use itertools::iproduct;

use super::traffic::{Load, Spacing};
use super::trial::Trial;
use super::wiring::{DESCRIPTORS, Medium};
use super::workload::Application;
use super::{Args, Experiment};
use crate::{Error, Report};

/// More than any generator here can offer.
const UNLIMITED: u64 = 1_000_000_000;
const PAPER_VACATION_US: u64 = 10;
const PAPER_THREADS: u64 = 3;

/// Each list replaces the experiment's own, and every combination is measured.
#[derive(Debug, clap::Args)]
pub struct Choices {
    /// What joins the generator to the application
    #[arg(long, value_enum, default_value_t = Medium::Memory)]
    on: Medium,
    /// Ways to wait
    #[arg(long, value_delimiter = ',')]
    wait: Vec<Wait>,
    /// Offered packets a second
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u64).range(..=UNLIMITED))]
    pps: Vec<u64>,
    /// Space packets at random, not evenly
    #[arg(long)]
    poisson: bool,
    /// Target vacations, in microseconds
    #[arg(long, value_delimiter = ',')]
    latency_us: Vec<u64>,
    /// Long timeouts, in microseconds
    #[arg(long, value_delimiter = ',')]
    long_timeout_us: Vec<u64>,
    /// Thread counts [default: 3 for the paper's rule, else the runner's own]
    #[arg(long, value_delimiter = ',')]
    threads: Vec<u64>,
    /// CPUs for those threads [default: all but the generator's]
    #[arg(long, value_delimiter = ',')]
    cpus: Vec<usize>,
    /// Applications
    #[arg(long, value_enum, value_delimiter = ',')]
    app: Vec<Application>,
}

impl Choices {
    /// The loads to offer: those chosen, or else `rates`.
    pub fn loads(&self, rates: &[u64]) -> Vec<Load> {
        let spacing = if self.poisson {
            Spacing::Poisson
        } else {
            Spacing::Even
        };
        or(&self.pps, rates)
            .iter()
            .map(|&pps| Load { pps, spacing })
            .collect()
    }
}

fn or<'a, T>(chosen: &'a [T], default: &'a [T]) -> &'a [T] {
    if chosen.is_empty() { default } else { chosen }
}

struct Grid {
    waits: &'static [Wait],
    rates: Vec<u64>,
    latencies_us: Vec<u64>,
    long_timeouts_us: Vec<u64>,
    /// Empty for the default.
    threads: Vec<u64>,
    slacks: Vec<Duration>,
    rings: Vec<usize>,
    apps: &'static [Application],
}

impl Grid {
    fn of(experiment: Experiment, medium: Medium) -> Self {
        let (settings, full) = (Settings::default(), medium.full_rate());
        let usual = || Self {
            waits: &Wait::ALL,
            rates: vec![full],
            latencies_us: vec![settings.latency.as_micros() as u64],
            long_timeouts_us: vec![settings.long_timeout.as_micros() as u64],
            threads: Vec::new(),
            slacks: vec![settings.timer_slack],
            rings: vec![DESCRIPTORS],
            apps: &[Application::Forwarder],
        };
        let paper = || Self {
            waits: &[Wait::Metronome],
            latencies_us: vec![PAPER_VACATION_US],
            ..usual()
        };
        match experiment {
            Experiment::Ramp => Self {
                rates: [0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0]
                    .map(|fifths| full * fifths / 5)
                    .into(),
                ..usual()
            },
            Experiment::Burst => usual(),
            Experiment::Neighbour => Self {
                rates: vec![full / 10],
                ..usual()
            },
            Experiment::Peak => Self {
                rates: vec![UNLIMITED],
                ..usual()
            },
            Experiment::Threads => Self {
                threads: (1..=6).collect(),
                ..paper()
            },
            Experiment::Vacation => Self {
                waits: &[Wait::Adaptive, Wait::Metronome],
                latencies_us: vec![5, 10, 12, 15, 20, 50, 100],
                ..usual()
            },
            Experiment::LongTimeout => Self {
                long_timeouts_us: vec![10, 100, 300, 500, 700],
                ..paper()
            },
            Experiment::Slack => Self {
                slacks: vec![settings.timer_slack, super::sleep::DEFAULT_SLACK],
                latencies_us: vec![1, PAPER_VACATION_US],
                rings: if medium == Medium::Memory {
                    vec![1024, 2048, DESCRIPTORS]
                } else {
                    vec![DESCRIPTORS]
                },
                ..paper()
            },
            Experiment::Apps => Self {
                waits: &[Wait::Adaptive, Wait::Metronome, Wait::Busy],
                rates: vec![full / 100, full / 10, full],
                apps: clap::ValueEnum::value_variants(),
                ..usual()
            },
            _ => Self {
                rates: medium.rates(),
                ..usual()
            },
        }
    }
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let (chosen, experiment) = (&args.choices, args.experiment);
    let grid = Grid::of(experiment, chosen.on);
    let mut loads = chosen.loads(&grid.rates);
    if experiment == Experiment::Burst {
        loads
            .iter_mut()
            .for_each(|load| load.spacing = Spacing::Bursts);
    }
    let threads: Vec<_> = or(&chosen.threads, &grid.threads)
        .iter()
        .copied()
        .map(Some)
        .collect();
    let mut rows = Vec::new();
    // The ways to wait vary fastest, so that those compared are measured close together in time.
    for (&application, &ring, &timer_slack, &long, &latency, &threads, loads, &wait) in iproduct!(
        or(&chosen.app, grid.apps),
        &grid.rings,
        &grid.slacks,
        or(&chosen.long_timeout_us, &grid.long_timeouts_us),
        or(&chosen.latency_us, &grid.latencies_us),
        or(&threads, &[None]),
        loads.chunks(if experiment == Experiment::Ramp {
            loads.len()
        } else {
            1
        }),
        or(&chosen.wait, grid.waits),
    ) {
        let threads = threads.or((wait == Wait::Metronome).then_some(PAPER_THREADS));
        let settings = Settings {
            wait,
            latency: Duration::from_micros(latency),
            long_timeout: Duration::from_micros(long),
            threads: threads.map(|threads| threads as usize),
            cpus: chosen.cpus.clone(),
            node: None,
            timer_slack,
        };
        let trial = Trial {
            experiment,
            medium: chosen.on,
            application,
            ring,
            settings,
            duration: args.seconds,
        };
        for row in trial.run(loads)? {
            report.row(&row)?;
            rows.push(row);
        }
    }
    args.plot
        .as_ref()
        .map_or(Ok(()), |path| super::plot::draw(path, &rows))
}

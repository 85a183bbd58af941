//! `bench wait`: what each way to wait costs in CPU, delay and loss.
//!
//! The first allowed CPU generates 64-byte frames and receives them again. The others run an
//! application on a [`Runner`](fairwire_metronome::Runner), whose threads' CPU is all counted.

mod baseline;
mod energy;
mod experiment;
mod neighbour;
mod plot;
mod probe;
mod sleep;
mod traffic;
mod trial;
mod wiring;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use crate::meter::seconds;
use crate::{Error, Report};
use experiment::Choices;

/// Which experiment, and what to change in it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What to measure
    #[arg(value_enum, default_value_t = Experiment::Load)]
    experiment: Experiment,
    /// How long each row is measured for
    #[arg(long, default_value = "0.5", value_parser = seconds)]
    seconds: Duration,
    #[command(flatten)]
    choices: Choices,
    /// For `load`: also draw CPU and delay against load, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// For `probe`: the interface to send on, and the one to receive on
    #[arg(long, num_args = 2, value_names = ["SEND", "RECEIVE"], required_if_eq("experiment", "probe"))]
    between: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum Experiment {
    /// Each way to wait, from idle to full rate
    Load,
    /// Bursts at full rate from idle
    Burst,
    /// A load that rises and falls, with no restart
    Ramp,
    /// Beside a CPU-bound neighbour on the same CPUs
    Neighbour,
    /// With more offered than can be carried
    Peak,
    /// The paper's rule against its number of threads
    Threads,
    /// The measured vacation against its target
    Vacation,
    /// The paper's rule against its long timeout
    LongTimeout,
    /// The paper's rule with the default timer slack, on rings of several sizes
    Slack,
    /// Each application
    Apps,
    /// How long a sleep lasts, with the default timer slack and with ours
    Sleep,
    /// A forwarder in the kernel, on veth
    Xdp,
    /// Whatever forwards between two existing interfaces, such as `fairwire run`
    Probe,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    if args.plot.is_some() && args.experiment != Experiment::Load {
        return Err("only `load` draws a plot".into());
    }
    match args.experiment {
        Experiment::Sleep => sleep::run(args.seconds, report),
        Experiment::Xdp => baseline::run(args, report),
        Experiment::Probe => probe::run(args, report),
        _ => experiment::run(args, report),
    }
}

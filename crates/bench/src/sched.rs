//! `bench sched`: decisions a second among flat, weighted classes.

use std::time::Duration;

use fairwire_metronome::clock;
use fairwire_sched::{Kind, Nanos};
use serde_json::json;

use crate::circulate::Circuit;
use crate::workload::{Workload, with_arrivals};
use crate::{Error, Report, cores, meter, pipeline};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Mode {
    /// One core enqueues and dequeues bursts
    Algorithm,
    /// A client on one core, the arbiter on another, and a mailbox each way
    Pipeline,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value = "algorithm")]
    mode: Mode,
    /// qfq+, qfq, wf2q+, drr or fifo
    #[arg(long, default_value_t)]
    pub algorithm: Kind,
    /// How many classes share the link
    #[arg(long, default_value = "64", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    pub flows: u32,
    #[arg(long, value_enum, default_value = "round-robin")]
    pub workload: Workload,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = meter::seconds)]
    pub seconds: Duration,
    #[command(flatten)]
    quota: meter::Quota,
    #[command(flatten)]
    pub pipeline: pipeline::Layout,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    match args.mode {
        Mode::Algorithm if args.pipeline != pipeline::Layout::default() => {
            Err("clients and grants need --mode pipeline".into())
        }
        Mode::Algorithm => report.row(cores::on_one(|| on_one_core(args))??),
        Mode::Pipeline if args.quota.packets.is_some() => {
            Err("--packets needs --mode algorithm".into())
        }
        Mode::Pipeline => pipeline::run(args, report),
    }
}

fn on_one_core(args: &Args) -> Result<serde_json::Value, Error> {
    let tree = args.workload.flat(args.algorithm, args.flows)?;
    let population = args.workload.population(args.flows);
    let (mpps, share_error) = with_arrivals!(args.workload, 0..args.flows, arrivals => {
        let mut circuit = Circuit::new(&tree, 0..args.flows, population, arrivals, || Nanos(clock::now()))?;
        let mpps = circuit.time(args.seconds, args.quota);
        let weighs = !matches!(args.algorithm, Kind::Fifo);
        let share_error = weighs.then(|| circuit.check_shares(&tree)).transpose()?;
        circuit.finish()?;
        (mpps, share_error)
    });
    Ok(json!({
        "measured": "in memory",
        "mode": "algorithm",
        "algorithm": args.algorithm.name(),
        "workload": args.workload,
        "flows": args.flows,
        "packets": population,
        "share_error_percent": share_error.map(|error| error * 100.0),
        "mpps": mpps,
        "ns_per_packet": 1e3 / mpps,
    }))
}

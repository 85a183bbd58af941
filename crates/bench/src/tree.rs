//! `bench tree`: decisions a second in a tree whose every leaf has a maximum.

use std::ops::Range;
use std::time::Duration;

use fairwire_metronome::clock;
use fairwire_sched::{Class, ClassId, Kind, Nanos, Rate, Tree};
use serde_json::json;

use crate::circulate::Circuit;
use crate::workload::{BURST, Workload, with_arrivals};
use crate::{Error, Report, cores, meter};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// qfq+, qfq, wf2q+, drr or fifo
    #[arg(long, default_value_t)]
    algorithm: Kind,
    /// How many classes are at the bottom
    #[arg(long, default_value = "65536", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    leaves: u32,
    /// How deep they are
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u32).range(1..=16))]
    levels: u32,
    #[arg(long, value_enum, default_value = "round-robin")]
    workload: Workload,
    /// Make the maximums so low that nearly every packet waits for its own, in virtual time.
    /// Without this they are as high as the link's rate, as in the rte_sched peer
    #[arg(long)]
    throttled: bool,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = meter::seconds)]
    seconds: Duration,
    #[command(flatten)]
    quota: meter::Quota,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let mpps = cores::on_one(|| measure(args))??;
    report.row(json!({
        "measured": "in memory",
        "algorithm": args.algorithm.name(),
        "workload": args.workload,
        "leaves": args.leaves,
        "levels": args.levels,
        "throttled": args.throttled,
        "mpps": mpps,
        "ns_per_packet": 1e3 / mpps,
    }))
}

/// A tree that widens by the same factor at each level, and the range of its leaves.
fn grow(args: &Args) -> Result<(Tree, Range<u32>), Error> {
    let mut tree = args.workload.link(args.algorithm, args.leaves)?;
    let mut rng = fastrand::Rng::with_seed(3);
    let mut above = 0..0;
    for level in 1..=args.levels {
        let width = f64::from(args.leaves)
            .powf(f64::from(level) / f64::from(args.levels))
            .round() as u32;
        for n in 0..width {
            let parent =
                above.start + (u64::from(n) * above.len() as u64 / u64::from(width)) as u32;
            let low = Rate::from_bits_per_second(rng.u64(1_000_000..10_000_000))?;
            tree.add(Class {
                parent: (level > 1).then_some(ClassId(parent)),
                max: (level == args.levels).then_some(if args.throttled { low } else { tree.rate }),
                ..args.workload.class(n)?
            });
        }
        above = above.end..above.end + width;
    }
    Ok((tree, above))
}

fn measure(args: &Args) -> Result<f64, Error> {
    let (tree, leaves) = grow(args)?;
    let population = args.workload.population(args.leaves);
    // About one burst falls due at each step.
    let step = 128_000 * BURST as u64 / u64::from(args.leaves) + 1;
    let mut virtual_time = 0;
    let clock = || {
        virtual_time += step;
        Nanos(if args.throttled {
            virtual_time
        } else {
            clock::now()
        })
    };
    with_arrivals!(args.workload, leaves.clone(), arrivals => {
        let mut circuit = Circuit::new(&tree, leaves, population, arrivals, clock)?;
        let mpps = circuit.time(args.seconds, args.quota);
        circuit.finish().map(|()| mpps)
    })
}

//! Experiments of the PSPAT paper's section 6, with the same scheduler behind one lock as the rival.

use std::time::Duration;

use fairwire_sched::{Class, Kind, Overhead, Rate, Tree, Weight};
use serde_json::json;

use crate::contest::{Contest, Outcome, Way};
use crate::workload::LINK_BITS;
use crate::{Error, Report, meter};

#[derive(Debug, clap::Args)]
struct Shared {
    /// qfq+, qfq, wf2q+, drr or fifo
    #[arg(long, default_value_t)]
    algorithm: Kind,
    /// The ways for senders to reach the scheduler
    #[arg(
        long,
        value_enum,
        value_delimiter = ',',
        default_value = "arbiter,lock"
    )]
    through: Vec<Way>,
    /// The most threads to spread the senders over [default: one for each CPU that they have]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1000))]
    threads: Option<u16>,
    /// The length of every frame
    #[arg(long, default_value = "64", value_parser = clap::value_parser!(u32).range(60..=9000))]
    frame: u32,
    /// Let one of the arbiter's decisions cover this many bytes of a sender's packets
    #[arg(long, default_value = "0", value_parser = clap::value_parser!(u32).range(..=65_536))]
    aggregate: u32,
    /// How long each measurement lasts
    #[arg(long, default_value = "1", value_parser = meter::seconds)]
    seconds: Duration,
}

#[derive(Debug, clap::Args)]
pub struct ClientsArgs {
    /// Numbers of clients to try
    #[arg(long, value_delimiter = ',', default_value = "1,2,5,10,20,50,100", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    clients: Vec<u16>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Debug, clap::Args)]
pub struct SplitArgs {
    /// Rates of the link to try, in millions of packets a second
    #[arg(long, value_delimiter = ',', default_value = "1,10,30,1000", value_parser = link_mpps)]
    link_mpps: Vec<f64>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Debug, clap::Args)]
pub struct DelayArgs {
    /// How many floods there are, each with a fiftieth of the light flow's weight
    #[arg(long, default_value = "4", value_parser = clap::value_parser!(u16).range(..=10_000))]
    floods: u16,
    /// Rates of the link to try, in millions of packets a second
    #[arg(long, value_delimiter = ',', default_value = "0.1,1,10,30,100,1000", value_parser = link_mpps)]
    link_mpps: Vec<f64>,
    #[command(flatten)]
    shared: Shared,
}

fn link_mpps(text: &str) -> Result<f64, String> {
    match text.trim().parse() {
        Ok(mpps) if (0.01..=1000.0).contains(&mpps) => Ok(mpps),
        _ => Err("give millions of packets a second, from 0.01 to 1000".into()),
    }
}

impl Shared {
    fn len(&self) -> u32 {
        Overhead::ETHERNET.charge(self.frame)
    }

    fn tree(&self, link_mpps: f64, weights: impl IntoIterator<Item = u32>) -> Result<Tree, Error> {
        let bits = link_mpps * 8e6 * f64::from(self.len());
        let mut tree = Tree::new(Rate::from_bits_per_second(bits as u64)?);
        tree.algorithm = self.algorithm;
        for weight in weights {
            tree.add(Class {
                weight: Weight::new(weight)?,
                ..Class::default()
            });
        }
        // Room for every sender's queue, so that none is dropped from.
        let queues = tree.classes.len() * fairwire_arbiter::Options::DEFAULT_CAPACITY;
        tree.limits.packets = queues as u32;
        Ok(tree)
    }

    /// Runs a contest each way, and reports `fields` of it beside those that all rows have.
    fn report(
        &self,
        (tree, has_light_flow): (&Tree, bool),
        report: &mut Report,
        fields: impl Fn(&Outcome) -> serde_json::Value,
    ) -> Result<(), Error> {
        for &way in &self.through {
            let contest = Contest {
                way,
                tree,
                len: self.len(),
                has_light_flow,
                aggregate: self.aggregate,
                threads: self.threads.map(usize::from),
                duration: self.seconds,
            };
            let outcome = contest.run()?;
            report.row(Line {
                measured: "in memory",
                through: way,
                algorithm: self.algorithm.name(),
                clients: tree.classes.len(),
                threads: outcome.threads,
                aggregate: if way == Way::Arbiter {
                    self.aggregate
                } else {
                    0
                },
                fields: fields(&outcome),
                core_rtt_ns: outcome.core_rtt_ns,
                mpps: outcome.mpps,
            })?;
        }
        Ok(())
    }
}

#[derive(serde::Serialize)]
struct Line {
    measured: &'static str,
    through: Way,
    algorithm: &'static str,
    clients: usize,
    threads: usize,
    aggregate: u32,
    #[serde(flatten)]
    fields: serde_json::Value,
    core_rtt_ns: [u64; 2],
    mpps: f64,
}

/// Section 6.4: floods of equal weight, on a link that is never the limit.
pub fn clients(args: &ClientsArgs, report: &mut Report) -> Result<(), Error> {
    let unlimited = LINK_BITS as f64 / 8e6 / f64::from(Overhead::ETHERNET.charge(64));
    for &clients in &args.clients {
        let tree = args.shared.tree(unlimited, (0..clients).map(|_| 1))?;
        args.shared.report((&tree, false), report, |_| json!({}))?;
    }
    Ok(())
}

/// Section 6.5: the weights should hold even where the link is faster than the scheduler.
pub fn split(args: &SplitArgs, report: &mut Report) -> Result<(), Error> {
    for &link_mpps in &args.link_mpps {
        let tree = args.shared.tree(link_mpps, [10, 1])?;
        args.shared.report((&tree, false), report, |outcome| {
            let ratio = outcome.sent[0] as f64 / outcome.sent[1] as f64;
            json!({"link_mpps": link_mpps, "wanted_ratio": 10, "ratio": ratio})
        })?;
    }
    Ok(())
}

/// Section 6.6: the time from a light flow's send to the call that hands its packet to the port.
pub fn delay(args: &DelayArgs, report: &mut Report) -> Result<(), Error> {
    for &link_mpps in &args.link_mpps {
        let weights = [50].into_iter().chain((0..args.floods).map(|_| 1));
        let tree = args.shared.tree(link_mpps, weights)?;
        args.shared.report((&tree, true), report, |outcome| {
            let delays = &outcome.delays;
            let micros = |percent: usize| {
                let delay = delays.get(delays.len() * percent / 100);
                delay.map(|&nanos| nanos as f64 / 1e3)
            };
            json!({
                "link_mpps": link_mpps,
                "samples": delays.len(),
                "min_us": micros(0),
                "p10_us": micros(10),
                "p50_us": micros(50),
                "p90_us": micros(90),
                "p98_us": micros(98),
                "p99_us": micros(99),
            })
        })?;
    }
    Ok(())
}

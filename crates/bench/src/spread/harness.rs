//! The test harness of the DPI paper's section 4, with the inspector's deep mode as its workload.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fairwire_inspect::{Inspector, Pattern};
use fairwire_spread::{Options, Policy, Wait};
use serde_json::{Value, json};

use super::attributes::Attributes;
use super::cache;
use super::capture::{self, Capture};
use super::costs::{self, Costs};
use super::generate::{self, SHAPES, Spikes};
use super::live;
use super::model::Model;
use super::trial::{Feed, Outcome, highest_speed};
use crate::{Error, Report, cores};

/// Latency is taken at this share of the scaled throughput.
const LATENCY_LOAD: f64 = 0.8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A pcap or pcapng file, or one to generate: dominant, many or balanced
    capture: PathBuf,
    /// What to measure
    #[arg(long, value_delimiter = ',', default_value = "attributes,raw,scaled")]
    measure: Vec<Measure>,
    /// Real threads, the model, or both: then the model's rows show its error
    #[arg(long, value_delimiter = ',', default_value = "threads")]
    on: Vec<Engine>,
    /// The policies to compare
    #[arg(long, value_delimiter = ',', default_values_t = Policy::ALL)]
    policy: Vec<Policy>,
    /// The numbers of workers to try
    #[arg(long, value_delimiter = ',', default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: Vec<u16>,
    /// How workers wait: adaptive, metronome, busy or block
    #[arg(long, default_value_t)]
    wait: Wait,
    /// How often to repeat a pass on threads, unless scaled. Policies take turns; the median stands
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// A regular expression to look for, in place of the built-in patterns
    #[arg(long)]
    regex: Vec<String>,
    /// The size of a generated capture, in percent of the paper's
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=1000))]
    percent: u16,
    /// The seed of a generated capture
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Whose packets make up the spikes of a generated capture
    #[arg(long, default_value = "all")]
    spikes: Spikes,
    /// Also save the capture, as a new pcap file
    #[arg(long)]
    write: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Measure {
    /// The capture's size, rates, connection density and costs
    Attributes,
    /// Throughput with 4,096 packets outstanding, whatever their times
    Raw,
    /// Throughput with every packet queued beforehand
    Queued,
    /// Raw throughput while a thread fills half of the last level of cache. Not in the model
    Clobbered,
    /// Throughput at the capture's own pace sped up, and latency at 80% of it
    Scaled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Engine {
    Threads,
    Model,
}

/// One result: its throughput in Mbit/s, and its other fields.
type Figures = (f64, Value);

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let mut harness = Harness {
        capture: load(args)?,
        costs: None,
        args,
    };
    let setups = args.workers.iter().flat_map(|&workers| {
        args.policy.iter().map(move |&policy| Options {
            policy,
            workers: workers.into(),
            ..Options::default()
        })
    });
    let setups: Vec<_> = setups.collect();
    for &measure in &args.measure {
        let head =
            json!({"suite": "dpi", "capture": args.capture.to_string_lossy(), "measure": measure});
        if measure == Measure::Attributes {
            let costs = costs::in_arrival_order(&harness.capture)?;
            report.row(join(head, json!(Attributes::of(&harness.capture, &costs))))?;
            continue;
        }
        let mut real = vec![Vec::new(); setups.len()];
        let rounds = match measure {
            _ if !args.on.contains(&Engine::Threads) => 0,
            Measure::Scaled => 1,
            _ => args.rounds,
        };
        for _ in 0..rounds {
            for (&options, results) in setups.iter().zip(&mut real) {
                results.push(harness.on_threads(measure, options)?);
            }
        }
        for (&options, mut results) in setups.iter().zip(real) {
            let mut row = |place: &str, (mbps, rest): Figures| {
                let (policy, workers) = (options.policy.name(), options.workers);
                let own =
                    json!({"where": place, "policy": policy, "workers": workers, "mbps": mbps});
                report.row(join(join(head.clone(), own), rest))
            };
            results.sort_by(|a, b| a.0.total_cmp(&b.0));
            let median = results.get(results.len() / 2);
            if let Some(figures) = median {
                row("in memory", figures.clone())?;
            }
            if args.on.contains(&Engine::Model) && measure != Measure::Clobbered {
                let (mbps, mut rest) = harness.modelled(measure, options)?;
                if let Some((real, _)) = median {
                    rest["error_percent"] = json!(100.0 * (mbps / real - 1.0));
                }
                row("modelled", (mbps, rest))?;
            }
        }
    }
    Ok(())
}

fn load(args: &Args) -> Result<Capture, Error> {
    let patterns = match &args.regex[..] {
        [] => generate::patterns(),
        given => given.iter().cloned().map(Pattern::Regex).collect(),
    };
    let inspector = Inspector::new(fairwire_inspect::Options {
        deep: true,
        patterns,
        ..Default::default()
    })?;
    let at = |path: &Path, error| format!("{path:?}: {error}");
    let name = args.capture.as_os_str();
    let frames = match SHAPES.iter().find(|s| name.eq_ignore_ascii_case(s.name)) {
        Some(shape) => shape.generate(f64::from(args.percent) / 100.0, args.seed, args.spikes),
        None => capture::read(&args.capture).map_err(|error| at(&args.capture, error))?,
    };
    if let Some(path) = &args.write {
        capture::write(&frames, path).map_err(|error| at(path, error))?;
    }
    Capture::new(frames, inspector)
}

struct Harness<'a> {
    args: &'a Args,
    capture: Capture,
    /// Measured when the model first needs them.
    costs: Option<Arc<Costs>>,
}

impl Harness<'_> {
    fn on_threads(&self, measure: Measure, options: Options) -> Result<Figures, Error> {
        let (capture, wait) = (&self.capture, self.args.wait);
        let pass = |feed| live::pass(capture, options, wait, feed);
        let found = match measure {
            Measure::Scaled => {
                let cpus = cores::allowed()?.len();
                if options.workers >= cpus {
                    return Err(format!(
                        "the sender and each worker need a CPU to keep time, and there are {cpus}: \
                         use fewer workers, or --on model"
                    )
                    .into());
                }
                return self.scaled(|feed| Ok(pass(feed)?.outcome));
            }
            Measure::Clobbered => {
                cache::clobbered(cache::half_of_last_level()?, || pass(Feed::Raw))?
            }
            Measure::Queued => pass(Feed::Queued)?,
            _ => pass(Feed::Raw)?,
        };
        let (mbps, rest) = self.throughput(&found.outcome);
        let [l1, last] = (found.misses).map(|n| Some(n? as f64 / capture.frames.len() as f64));
        let own = json!({
            "names": found.names,
            "matches": found.matches,
            "l1_misses_per_packet": l1,
            "llc_misses_per_packet": last,
        });
        Ok((mbps, join(rest, own)))
    }

    fn modelled(&mut self, measure: Measure, options: Options) -> Result<Figures, Error> {
        let costs = match self.costs.take() {
            Some(costs) => costs,
            None => Arc::new(Costs::measure(&self.capture)?),
        };
        let model = Model {
            arrivals: &self.capture.arrivals,
            costs: self.costs.insert(costs).clone(),
            overhead: costs::of_policy(&self.capture, options.policy)?,
            options,
            wait: self.args.wait,
        };
        let (mbps, rest) = match measure {
            Measure::Scaled => self.scaled(|feed| model.pass(feed))?,
            Measure::Queued => self.throughput(&model.pass(Feed::Queued)?),
            _ => self.throughput(&model.pass(Feed::Raw)?),
        };
        let charged = json!({
            "policy_ns": model.overhead,
            "move_ns": model.costs.moving,
            "core_rtt_ns": model.costs.round_trip,
        });
        Ok((mbps, join(rest, charged)))
    }

    fn throughput(&self, outcome: &Outcome) -> Figures {
        let micros = outcome.nanos as f64 / 1e3;
        let mpps = self.capture.frames.len() as f64 / micros;
        (self.capture.bits() / micros, json!({ "mpps": mpps }))
    }

    fn scaled(
        &self,
        mut pass: impl FnMut(Feed) -> Result<Outcome, Error>,
    ) -> Result<Figures, Error> {
        let duration = self.capture.duration() as f64;
        if duration == 0.0 {
            return Err("the capture's packets all have one time, so it cannot be scaled".into());
        }
        let raw = duration / pass(Feed::Raw)?.nanos as f64;
        let speed = highest_speed(raw, &mut pass)?
            .ok_or("the capture's bursts overflow even at a 64th of the raw throughput")?;
        let loaded = pass(Feed::Scaled(LATENCY_LOAD * speed))?;
        // A stall of the machine can overflow a pass that is slower than one that held.
        let latency = json!(loaded.waits.latency());
        let rest = join(latency, json!({ "overflowed": loaded.dropped }));
        Ok((self.capture.bits() * 1e3 / duration * speed, rest))
    }
}

/// The fields of two objects.
fn join(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

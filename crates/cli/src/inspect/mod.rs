//! `fairwire inspect`: a row for each flow of a capture or an interface.
//!
//! Frames go from the file, or from [`watch`], into a [`survey`], which prints each [`row`].

mod row;
mod survey;
mod watch;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fairwire_daemon::crew::Crew;
use fairwire_inspect::{Inspector, Options, Pattern};
use fairwire_port::capture::Reader;
use fairwire_spread::Policy;

use crate::input;
use crate::report::Report;
use survey::Survey;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// A pcap or pcapng file, or - for standard input
    #[arg(group = "source")]
    capture: Option<PathBuf>,
    /// Watch this interface, both ways, until interrupted
    #[arg(long, short, group = "source", value_name = "IF")]
    interface: Option<String>,
    /// Stop watching after this long
    #[arg(long, conflicts_with = "capture", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Threads that inspect, beside the one that reads [default: 0 for a capture, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(..=256))]
    workers: Option<u16>,
    /// How flows are spread over the workers: bounded-bundle (the default), direct-hash,
    /// packet-handoff or last-flow-bundle
    #[arg(long)]
    policy: Option<Policy>,
    /// The most flows that are kept at once. Memory is taken only for those that come
    #[arg(long, value_name = "N", default_value_t = 1 << 21, value_parser = clap::value_parser!(u32).range(1..=1 << 30))]
    max_flows: u32,
    /// Read every byte, with HTTP bodies decoded. Any pattern turns this on
    #[arg(long)]
    deep: bool,
    /// Text to look for in each flow. May be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    literal: Vec<String>,
    /// A regular expression to look for in each flow. May be repeated
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true)]
    regex: Vec<String>,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let literals = (args.literal.iter()).map(|text| Pattern::Literal(text.clone().into()));
    let regexes = args.regex.iter().cloned().map(Pattern::Regex);
    let (usual, max_flows) = (Options::default(), args.max_flows as usize);
    let inspector = Inspector::new(Options {
        deep: args.deep,
        patterns: literals.chain(regexes).collect(),
        max_flows,
        total_memory: usual.total_memory / usual.max_flows * max_flows.max(usual.max_flows),
        ..usual
    })?;
    let wants_workers = args.interface.is_some() || args.policy.is_some();
    let crew = match args.workers.unwrap_or(wants_workers.into()) {
        0 => Crew::inline(&inspector),
        workers => {
            let options = fairwire_spread::Options {
                policy: args.policy.unwrap_or_default(),
                workers: workers.into(),
                ..Default::default()
            };
            Crew::spread(&inspector, &options)?
        }
    };
    let patterns = [args.literal, args.regex].concat();
    let mut survey = Survey::new(inspector, crew, max_flows, &patterns, report);
    let outcome = match args.interface {
        Some(name) => watch::run(&name, args.seconds, &mut survey),
        None => read(&args.capture.unwrap_or_default(), &mut survey),
    };
    // What came before a fault still counts.
    survey.finish()?;
    outcome
}

fn read(path: &Path, survey: &mut Survey) -> anyhow::Result<()> {
    let cannot_read = || format!("cannot read {path:?}");
    let file = input::open(path).with_context(cannot_read)?;
    let progress = input::progress_bar(&file)?;
    let capture = Reader::new(progress.wrap_read(file)).with_context(cannot_read)?;
    let mut scratch = Vec::new();
    let end = capture.for_each(|record| {
        let (frame, _) = record.as_ethernet(&mut scratch);
        survey.add(record.time, frame, record.len, Crew::send);
        if survey.has_page()
            && let Err(error) = progress.suspend(|| survey.print())
        {
            return ControlFlow::Break(error);
        }
        ControlFlow::Continue(())
    });
    match end.with_context(cannot_read)? {
        ControlFlow::Break(error) => Err(error.into()),
        ControlFlow::Continue(()) => Ok(()),
    }
}

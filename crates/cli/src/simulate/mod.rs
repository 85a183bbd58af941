//! `fairwire simulate`: a capture replayed through a configuration, in virtual time.
//!
//! Packets go from the [`replay`] into the daemon's own lane, and out to the [`recorder`], which
//! feeds the [`table`], the [`plot`] and the [`output`] capture.

mod clock;
mod delays;
mod files;
mod merged;
mod output;
mod plot;
mod recorder;
mod replay;
mod table;
mod timeline;

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::PathBuf;

use anyhow::Context;
use fairwire_config::{Config, Direction};
use fairwire_port::capture::{self, LinkType, Reader, Writer};

use crate::input::progress_bar;
use crate::report::Report;
use files::{Files, emptied};
use output::Output;
use recorder::Recorder;
use replay::Replay;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
    /// A pcap or pcapng file, or - for standard input
    capture: PathBuf,
    /// Write the frames that leave as a nanosecond pcap, each stamped when it starts to
    #[arg(long, value_name = "OUT.pcap")]
    write: Option<PathBuf>,
    /// Draw rate and delay over time
    #[arg(long, value_name = "OUT.svg")]
    plot: Option<PathBuf>,
    /// Which way the whole capture flows
    #[arg(long, value_name = "down|up", default_value = "down")]
    direction: Direction,
    /// Take longer TCP packets for segments merged by offload [default: by each handshake]
    #[arg(long, value_name = "BYTES", value_parser = clap::value_parser!(u16).range(576..))]
    mtu: Option<u16>,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let config = crate::load::config(&args.config)?;
    let policy = config.policy(args.direction);
    warn_of_unused_direction(&config, args.direction);
    let cannot_read = || format!("cannot read {:?}", args.capture);
    let cannot_write = |path: &Option<PathBuf>| {
        let path = path.clone().unwrap_or_default();
        format!("cannot write {path:?}")
    };

    let mut files = Files::new(&args.config);
    let input = files.capture(&args.capture).with_context(cannot_read)?;
    let link = match args.write {
        Some(_) => output_link(&input).with_context(cannot_read)?,
        None => LinkType::Ethernet,
    };
    let progress = progress_bar(&input)?;
    let capture = Reader::new(progress.wrap_read(input)).with_context(cannot_read)?;
    let mut open = |path: &Option<PathBuf>, role| {
        let file = path.as_ref().map(|path| files.output(path, role));
        file.transpose()
    };
    let output = open(&args.write, "the output capture")?;
    let picture = open(&args.plot, "the plot")?;
    let writer = output.map(|file| Writer::new(emptied(file)?, link).map(Output::new));
    let writer = (writer.transpose()).with_context(|| cannot_write(&args.write))?;

    let recorder = Recorder::new(policy.tree.classes.len(), writer, picture.is_some());
    let mut replay = Replay::new(policy, recorder, args.mtu)?;
    let read = replay.read(capture).with_context(cannot_read);
    let mut outcome = replay.finish();
    progress.finish_and_clear();
    let written = outcome
        .recorder
        .output
        .take()
        .map_or(Ok(()), Output::finish);
    written.with_context(|| cannot_write(&args.write))?;
    if outcome.frames == 0 && read.is_err() {
        return read;
    }

    if let Some((file, timeline)) = picture.zip(outcome.recorder.timeline.take()) {
        let name = args.capture.file_name().unwrap_or_default();
        let title = format!("{name:?}, {}", args.direction);
        let svg = plot::draw(&title, timeline, outcome.end_ns, &config, &policy.tree)?;
        let written = emptied(file).and_then(|mut file| file.write_all(svg.as_bytes()));
        written.with_context(|| cannot_write(&args.plot))?;
    }
    table::print(outcome, &config, args.direction, report)?;
    read
}

fn warn_of_unused_direction(config: &Config, direction: Direction) {
    let [chosen, up] = [direction, Direction::Up].map(|way| &config.policy(way).tree);
    let mut classes = chosen.classes.iter().zip(&up.classes);
    if config.link.egress.is_some()
        && (chosen.rate != up.rate || classes.any(|(a, b)| (a.min, a.max) != (b.min, b.max)))
    {
        tracing::warn!("`egress` shapes by the rates for up, which differ: add --direction up");
    }
}

/// The capture's own link type if it has only one. A pipe cannot be read twice to find out.
fn output_link(mut input: &File) -> anyhow::Result<LinkType> {
    if !input.metadata()?.is_file() {
        return Ok(LinkType::Ethernet);
    }
    let start = input.stream_position()?;
    let link = capture::sole_link_type(input)?;
    input.seek(SeekFrom::Start(start))?;
    Ok(link)
}

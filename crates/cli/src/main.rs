//! The `fairwire` command: arguments in, one subcommand run, results out through a [`Report`].

mod logging;
mod report;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use report::Report;

/// A packet scheduler that shares one link exactly among many senders.
#[derive(Parser)]
#[command(name = "fairwire", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print results as JSON, one object a line
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
}

impl Command {
    fn run(self, report: &mut Report) -> anyhow::Result<()> {
        match self {
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    cli.logging.start();
    let mut report = Report::new(cli.json);
    let outcome = cli.command.run(&mut report);
    let flushed = report.flush();
    match outcome.and_then(|()| Ok(flushed?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) if report.reader_left() => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

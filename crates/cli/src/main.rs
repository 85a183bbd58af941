//! The `fairwire` command: arguments in, one subcommand run, results out through a [`Report`].

mod bench;
mod bounds;
mod check;
mod demo;
mod figures;
mod import;
mod input;
mod inspect;
mod kernel;
mod load;
mod logging;
mod manual;
mod outline;
mod privileges;
mod reload;
mod report;
mod run;
mod simulate;
mod status;
mod table;
mod target;
mod top;
mod which;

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
    /// Send real traffic through a real shaper, in private namespaces, without root
    Demo(demo::Args),
    /// Shape the traffic between two ports, or a host's own egress
    Run(run::Args),
    /// Have the running daemon read its configuration again, without losing a packet
    Reload(target::Target),
    /// Print what the running daemon's classes, ports and threads are doing
    Status(status::Args),
    /// Watch the running daemon's classes, live
    Top(target::Target),
    /// Validate a configuration, and print its tree
    Check(check::Args),
    /// Name the class of an address, and the rule that chooses it
    Which(which::Args),
    /// Replay a capture through a configuration, in virtual time
    Simulate(simulate::Args),
    /// Print each class's guaranteed rate and worst lag
    Bounds(bounds::Args),
    /// Name the application and server of each flow, in a capture or on an interface
    Inspect(inspect::Args),
    /// Show or change the settings of the loadable qdisc on an interface
    Kernel(kernel::Args),
    /// Write a configuration from a tc script, or from LibreQoS's files
    Import(import::Args),
    /// Measure one part of fairwire
    Bench(bench::Args),
    /// Print a script that completes fairwire's commands in a shell
    Completions(manual::Completions),
    /// Write the man pages
    Manual(manual::Pages),
}

impl Command {
    fn run(self, report: &mut Report) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => demo::run(args, report),
            Self::Run(args) => run::run(args, report),
            Self::Reload(target) => reload::run(&target, report),
            Self::Status(args) => status::run(&args, report),
            Self::Top(target) => top::run(target, report),
            Self::Check(args) => check::run(args, report),
            Self::Which(args) => which::run(args, report),
            Self::Simulate(args) => simulate::run(args, report),
            Self::Bounds(args) => bounds::run(args, report),
            Self::Inspect(args) => inspect::run(args, report),
            Self::Kernel(args) => kernel::run(args, report),
            Self::Import(args) => import::run(args, report),
            Self::Bench(args) => bench::run(args, report),
            Self::Completions(args) => manual::completions(args, report),
            Self::Manual(args) => manual::pages(args),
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

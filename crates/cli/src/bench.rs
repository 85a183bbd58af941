//! `fairwire bench`: one measurement.

use fairwire_bench::Suite;

use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    suite: Suite,
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let outcome = args.suite.run(|row| {
        report.row(row)?;
        report.flush()
    });
    outcome.map_err(anyhow::Error::from_boxed)
}

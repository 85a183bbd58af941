//! `fairwire import`: another shaper's files, as a configuration on standard output.

use std::fmt;
use std::path::PathBuf;

use fairwire_config::import::{self, Imported, TcOptions};
use fairwire_config::{Source, units};
use fairwire_sched::Rate;
use serde::Serialize;

use crate::load;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Format {
    /// A shell script of tc commands, or a file for tc -batch. It is read, never run
    Tc {
        /// The script
        script: PathBuf,
        /// The link's rate [default: that of the top of the tree]
        #[arg(long, value_parser = units::rate)]
        rate: Option<Rate>,
        /// The interface to import, if the script shapes several
        #[arg(long, value_name = "INTERFACE")]
        dev: Option<String>,
        /// Give a variable a value, whatever the script assigns
        #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
        set: Vec<(String, String)>,
        /// The script's arguments [default: start, if it has that case]
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// LibreQoS's subscribers and topology
    Libreqos {
        /// ShapedDevices.csv
        devices: PathBuf,
        /// network.json
        network: Option<PathBuf>,
        /// The link's rate, both ways or as DOWN,UP [default: the sum of the top nodes']
        #[arg(long, value_parser = rates)]
        rate: Option<[Rate; 2]>,
    },
}

#[derive(Serialize)]
struct Output<'a> {
    config: &'a str,
}

impl fmt::Display for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.config.trim_end())
    }
}

pub fn run(args: Args, report: &mut Report) -> anyhow::Result<()> {
    let Imported { text, notes } = match args.format {
        Format::Tc {
            script,
            rate,
            dev,
            set,
            arguments,
        } => {
            let options = TcOptions {
                rate,
                device: dev,
                variables: set,
                arguments,
            };
            import::tc(&Source::read_foreign(&script)?, &options)?
        }
        Format::Libreqos {
            devices,
            network,
            rate,
        } => {
            let network = network.as_deref().map(Source::read_foreign).transpose()?;
            import::libreqos(&Source::read_foreign(&devices)?, network.as_ref(), rate)?
        }
    };
    for note in notes {
        tracing::warn!("{note}");
    }
    // What `check` would say, such as that two circuits share an address, is best said now.
    let source = Source::new("(output)", text)?;
    load::compile(&source)?;
    Ok(report.row(&Output {
        config: source.text(),
    })?)
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn rates(text: &str) -> Result<[Rate; 2], String> {
    let (down, up) = text.split_once(',').unwrap_or((text, text));
    Ok([units::rate(down)?, units::rate(up)?])
}

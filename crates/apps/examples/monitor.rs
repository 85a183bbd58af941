//! Counts the flows that arrive on ports.

mod launch;

use std::cmp::Reverse;
use std::io::{Write, stdout};
use std::net::SocketAddr;

use clap::Parser;
use fairwire_apps::Monitor;
use launch::{Launch, Result};

/// Counts the flows that arrive on ports, and prints them at Ctrl-C, largest first.
#[derive(Parser)]
struct Args {
    /// The ports: interfaces, or as in `between`
    #[arg(required = true)]
    ports: Vec<String>,
    #[command(flatten)]
    launch: Launch,
}

fn main() -> std::process::ExitCode {
    launch::exit(run(Args::parse()))
}

fn run(args: Args) -> Result<()> {
    let monitor = args.launch.run(Monitor::new(100_000), &args.ports)?;
    let mut flows: Vec<_> = monitor.flows().collect();
    flows.sort_by_key(|&(flow, counts)| (Reverse(counts.bytes), flow));
    let mut out = stdout().lock();
    writeln!(out, "protocol\tsrc\tdst\tpackets\tbytes\tseconds")?;
    for (flow, counts) in flows {
        let (src, dst) = (SocketAddr::from(flow.src), SocketAddr::from(flow.dst));
        let seconds = (counts.last - counts.first) as f64 / 1e9;
        writeln!(
            out,
            "{}\t{src}\t{dst}\t{}\t{}\t{seconds:.3}",
            flow.protocol, counts.packets, counts.bytes
        )?;
    }
    let rest = monitor.rest();
    Ok(writeln!(
        out,
        "other\t\t\t{}\t{}\t",
        rest.packets, rest.bytes
    )?)
}

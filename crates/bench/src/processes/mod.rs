//! `bench processes`: a client in another process, beside the same client as a thread.
//!
//! The arbiter spins on one core, behind the daemon's own socket and with the tree of a
//! configuration. The client has the other core. Any program can be that client: it is run as
//! `PROGRAM SOCKET SECONDS BATCH`, does what `grants::circulate` does in the class `bench`, and
//! prints its millions of packets a second.

mod frames;
mod grants;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, process};

use fairwire_config::Config;
use fairwire_sched::Kind;
use serde_json::json;

use crate::{Error, Report, cores, meter};

const CLASS: &str = "bench";
/// How many packets are on their way at once.
const POPULATION: usize = 2048;
const LEN: usize = 60;
/// Far longer than any packet takes to come back.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run the client as a thread of the arbiter's process
    #[arg(long)]
    thread: bool,
    /// Run this as the client, with the arguments SOCKET SECONDS BATCH
    #[arg(long, conflicts_with_all = ["thread", "frames"])]
    program: Option<PathBuf>,
    /// Hand frames to the daemon's relay, in place of asking an arbiter for grants
    #[arg(long)]
    frames: bool,
    /// How many more clients of the class connect, send one packet and fall silent
    #[arg(long, default_value = "0", conflicts_with = "frames", value_parser = clap::value_parser!(u32).range(..10_000))]
    idle_clients: u32,
    /// How many requests for grants go in one call
    #[arg(long, default_value = "256", conflicts_with = "frames", value_parser = clap::value_parser!(u32).range(1..=256))]
    batch: u32,
    /// qfq+, qfq, wf2q+, drr or fifo
    #[arg(long, default_value_t)]
    algorithm: Kind,
    /// The class's queue
    #[arg(long, default_value = "fifo", value_parser = ["fifo", "fq-codel"])]
    queue: String,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = meter::seconds)]
    seconds: Duration,
    /// Be the client of this socket
    #[arg(long, hide = true)]
    client_of: Option<PathBuf>,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    if let Some(socket) = &args.client_of {
        let client = if args.frames {
            frames::client
        } else {
            grants::client
        };
        println!("{}", client(args, socket)?);
        return Ok(());
    }
    let directory = env::temp_dir().join(format!("fairwire-bench-{}", process::id()));
    fs::create_dir(&directory)?;
    let socket = directory.join("socket");
    let measure = if args.frames {
        frames::measure
    } else {
        grants::measure
    };
    let measured =
        cores::probed(|[_, cpu]| measure(args, &config(args, &socket, cpu)?, &socket, cpu));
    fs::remove_dir_all(&directory)?;
    let (mpps, core_rtt_ns) = measured?;
    report.row(json!({
        "measured": "in memory",
        "client": if args.thread { "thread" } else { "process" },
        "mode": if args.frames { "frames" } else { "grants" },
        "algorithm": args.algorithm.name(),
        "queue": args.queue,
        "batch": (!args.frames).then_some(args.batch),
        "idle_clients": args.idle_clients,
        "core_rtt_ns": core_rtt_ns,
        "mpps": mpps,
        "ns_per_packet": 1e3 / mpps,
    }))
}

fn config(args: &Args, socket: &Path, cpu: usize) -> Result<Config, Error> {
    let (algorithm, queue, socket) = (args.algorithm.name(), &args.queue, json!(socket));
    Ok(Config::parse(&format!(
        "[link]
        rate = '100tbit'
        algorithm = '{algorithm}'
        queue = '{queue}'
        wait = 'busy'
        cpus = [{cpu}]
        [clients]
        socket = {socket}
        max_clients = 10000
        [[class]]
        name = '{CLASS}'
        match = [{{ protocol = 'udp' }}]"
    ))?)
}

/// Runs the client's process on the first core, and returns what it measured.
fn in_process(args: &Args, socket: &Path) -> Result<f64, Error> {
    let mut command = Command::new(args.program.clone().map_or_else(env::current_exe, Ok)?);
    if args.program.is_some() {
        let (seconds, batch) = (args.seconds.as_secs_f64(), args.batch);
        command
            .arg(socket)
            .args([seconds.to_string(), batch.to_string()]);
    } else {
        command
            .args(env::args_os().skip(1))
            .arg("--client-of")
            .arg(socket);
    }
    let output = cores::on_one(|| command.stderr(Stdio::inherit()).output())??;
    if !output.status.success() {
        return Err(format!("the client ended with {}", output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}

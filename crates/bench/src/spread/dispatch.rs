//! What it costs to hand a packet to a worker: the work of `bench/peers/dispatch_peer.c`.
//!
//! One core sends bursts whose flows go round-robin. One worker, on another, only counts them.

use std::time::Duration;

use fairwire_spread::{Options, Policy, Settings, Spreader, Wait, Work};
use serde_json::json;

use crate::meter::{Meter, seconds};
use crate::{Error, Report, cores};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// bounded-bundle, direct-hash, packet-handoff or last-flow-bundle
    #[arg(long, default_value_t)]
    policy: Policy,
    /// How many flows the packets go round
    #[arg(long, default_value_t = 1024, value_parser = clap::value_parser!(u32).range(1..))]
    flows: u32,
    /// Packets between flushes
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    burst: u16,
    /// How the worker waits: adaptive, metronome, busy or block
    #[arg(long, default_value_t)]
    wait: Wait,
    /// How long to measure
    #[arg(long, default_value = "1", value_parser = seconds)]
    seconds: Duration,
}

/// As large as a DPDK event: a flow, and a word for the buffer.
struct Event {
    flow: u32,
    buffer: u64,
}

/// Counts the packets, and adds up their buffers so that they must really arrive.
#[derive(Default, PartialEq)]
struct Count {
    packets: u64,
    buffers: u64,
}

impl Count {
    fn add(&mut self, event: &Event) {
        self.packets += 1;
        self.buffers = self.buffers.wrapping_add(event.buffer);
    }
}

impl Work for Count {
    type Packet = Event;
    type State = ();
    type Output = ();

    fn flow(event: &Event) -> u32 {
        event.flow
    }

    fn process(&mut self, (): &mut (), event: Event) -> Option<()> {
        self.add(&event);
        None
    }
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let settings = Settings {
        wait: args.wait,
        cpus: cores::allowed()?.into_iter().skip(1).take(1).collect(),
        ..Settings::default()
    };
    let options = Options {
        policy: args.policy,
        ..Options::default()
    };
    // A thread may be pinned only to a CPU of the one that starts it, so this comes before `on_two`.
    let spreader = Spreader::start(&options, &settings, |_| Count::default(), |_| ())?;
    let pair = cores::on_two(|| send(args, spreader), |_| ())?;
    report.row(json!({
        "suite": "spread",
        "policy": args.policy.name(),
        "flows": args.flows,
        "workers": 1,
        "burst": args.burst,
        "wait": args.wait.name(),
        "core_rtt_ns": pair.core_rtt_ns,
        "mpps": pair.first?,
    }))
}

fn send(args: &Args, mut spreader: Spreader<Count>) -> Result<f64, Error> {
    let (mut sent, mut flow) = (Count::default(), 0);
    let mut meter = Meter::start(args.seconds);
    while meter.running(sent.packets) {
        for _ in 0..args.burst {
            let buffer = sent.packets;
            let event = Event { flow, buffer };
            sent.add(&event);
            spreader.send(event, drop);
            flow = if flow + 1 == args.flows { 0 } else { flow + 1 };
        }
        spreader.flush();
    }
    if spreader.finish(drop).workers != [sent] {
        return Err("the worker did not get exactly the packets that were sent".into());
    }
    Ok(meter.mpps())
}

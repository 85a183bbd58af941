//! A source and a sink of UDP frames, for the benchmarks on veth. Each prints one JSON object.

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use fairwire_buffer::{Cache, Capacity, Pool};
use fairwire_packet::{Framing, Summary, build::Frame};
use fairwire_port::{PacketPort, Port};
use serde_json::{Value, json};

const BURST: usize = 64;
const PAUSE: Duration = Duration::from_micros(200);

/// No interface has the destination, so the far end drops the frames at the least cost.
const SOURCE: [u8; 6] = [2, 0, 0, 0, 0, 1];
const DESTINATION: [u8; 6] = [2, 0, 0, 0, 0, 2];

#[derive(Parser)]
struct Args {
    interface: String,
    #[arg(long)]
    milliseconds: u64,
    #[command(subcommand)]
    role: Role,
}

#[derive(Subcommand)]
enum Role {
    /// Send to each port in turn
    Send {
        /// The length of a frame, without its Ethernet checksum
        #[arg(long)]
        len: usize,
        /// Frames a second; as many as possible by default
        #[arg(long, default_value_t = f64::INFINITY)]
        rate: f64,
        #[arg(required = true)]
        ports: Vec<u16>,
    },
    /// Count the frames that arrive for each port
    Count,
}

fn main() -> Result<(), Box<dyn Error>> {
    let args = Args::parse();
    let port = PacketPort::open(&args.interface)?;
    let cache = &mut Pool::new(Capacity {
        frames: 1 << 14,
        bytes: 1 << 26,
    })?
    .cache();
    let duration = Duration::from_millis(args.milliseconds);
    let result = match args.role {
        Role::Send { len, rate, ports } => send(&port, cache, duration, len, rate, &ports)?,
        Role::Count => count(&port, cache, duration)?,
    };
    println!("{result}");
    Ok(())
}

fn send(
    port: &dyn Port,
    cache: &mut Cache,
    duration: Duration,
    len: usize,
    rate: f64,
    ports: &[u16],
) -> io::Result<Value> {
    let frame = |&port: &u16| {
        let frame = Frame::udp(([10, 0, 0, 1], 4000).into(), ([10, 0, 0, 2], port).into());
        frame.macs(SOURCE, DESTINATION).len(len).build()
    };
    let patterns: Vec<_> = ports.iter().map(frame).collect();
    let mut patterns = patterns.iter().cycle();
    let (start, mut frames, mut sent) = (Instant::now(), Vec::new(), 0);
    while start.elapsed() < duration {
        if sent as f64 > rate * start.elapsed().as_secs_f64() {
            sleep(PAUSE);
            continue;
        }
        let fresh = patterns.by_ref().take(BURST - frames.len());
        frames.extend(fresh.filter_map(|pattern| cache.copy(pattern)));
        sent += port.send(0, cache, &mut frames)?;
    }
    Ok(json!({ "frames": sent, "seconds": start.elapsed().as_secs_f64() }))
}

fn count(port: &dyn Port, cache: &mut Cache, duration: Duration) -> io::Result<Value> {
    let (mut frames, mut counts) = (Vec::new(), BTreeMap::<u16, u64>::new());
    while port.receive(0, cache, &mut frames, BURST)? == BURST {
        frames.clear();
    }
    frames.clear();
    let (start, mut elapsed) = (Instant::now(), Duration::ZERO);
    while elapsed < duration {
        sleep(PAUSE);
        port.receive(0, cache, &mut frames, usize::MAX)?;
        elapsed = start.elapsed();
        for frame in frames.drain(..) {
            if let Some((_, port)) = Summary::parse(&frame, Framing::Ethernet).ports() {
                *counts.entry(port).or_default() += 1;
            }
            cache.free(frame);
        }
    }
    Ok(json!({ "frames": counts, "seconds": elapsed.as_secs_f64() }))
}

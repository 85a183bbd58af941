//! How a link that is offered too much is shared. Flows differ by their source ports.

use std::io;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::socket::{self, FIRST_PORT, Far, ROOMY};

/// With its headers, a frame of 250 bytes.
const PAYLOAD: usize = 208;
/// Packets that each flow sends at once, to have a backlog from the start.
const HEAD_START: u32 = 200;
/// Packets over which a rate is sampled.
const SPAN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    far: Far,
    #[arg(long, default_value_t = 2)]
    flows: u16,
    /// Packets a second that each flow offers
    #[arg(long)]
    offer: u32,
    /// Packets to receive, of all flows
    #[arg(long)]
    count: usize,
}

/// Prints for each flow its packets, their rate since before the first was sent, and their median
/// rate. A pause of the machine cannot raise the one rate, and hardly moves the other.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let receiver = args.far.receiver(FIRST_PORT)?;
    let open = |flow| socket::sender(FIRST_PORT + flow, Some(ROOMY));
    let senders: Vec<_> = (0..args.flows).map(open).collect::<Result<_, _>>()?;
    let (start, done) = (Instant::now(), AtomicBool::new(false));
    let arrivals = thread::scope(|scope| {
        let sender = scope.spawn(|| args.offer(&senders, start, &done));
        let arrivals = args.receive(&receiver);
        done.store(true, Relaxed);
        sender.join().expect("no panic")?;
        arrivals
    })?;

    let seconds = start.elapsed().as_secs_f64();
    for (flow, times) in (1..).zip(arrivals) {
        let mut spans: Vec<_> = times.windows(SPAN + 1).map(|it| it[SPAN] - it[0]).collect();
        spans.sort();
        let median = spans.get(spans.len() / 2).unwrap_or(&Duration::MAX);
        println!("packets{flow}={}", times.len());
        println!("mean{flow}={:.0}", times.len() as f64 / seconds);
        println!("median{flow}={:.0}", SPAN as f64 / median.as_secs_f64());
    }
    Ok(())
}

impl Args {
    fn offer(&self, senders: &[UdpSocket], start: Instant, done: &AtomicBool) -> io::Result<()> {
        let mut payload = [0; PAYLOAD];
        for number in (0u32..).take_while(|_| !done.load(Relaxed)) {
            payload[..4].copy_from_slice(&number.to_le_bytes());
            for sender in senders {
                sender.send_to(&payload, (self.far.address, FIRST_PORT))?;
            }
            let due = Duration::from_secs(number.saturating_sub(HEAD_START).into()) / self.offer;
            thread::sleep(due.saturating_sub(start.elapsed()));
        }
        Ok(())
    }

    fn receive(&self, receiver: &UdpSocket) -> anyhow::Result<Vec<Vec<Instant>>> {
        let mut arrivals = vec![Vec::new(); self.flows.into()];
        let mut last = vec![None; self.flows.into()];
        for _ in 0..self.count {
            let mut number = [0; 4];
            let flow = usize::from(receiver.recv_from(&mut number)?.1.port() - FIRST_PORT);
            let number = Some(u32::from_le_bytes(number));
            ensure!(number > last[flow], "flow {flow} is out of order");
            last[flow] = number;
            arrivals[flow].push(Instant::now());
        }
        Ok(arrivals)
    }
}

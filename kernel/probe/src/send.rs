//! Senders that nobody listens to.

use std::net::IpAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::io::Errno;

use crate::socket::{self, FIRST_PORT};

/// With its headers, the shortest Ethernet frame.
const PAYLOAD: [u8; 18] = [0; 18];

#[derive(clap::Args)]
pub struct Burst {
    address: IpAddr,
    #[arg(long)]
    count: u32,
    /// Milliseconds between sends
    #[arg(long, default_value_t = 0)]
    pause: u64,
    /// The socket's buffer, in bytes
    #[arg(long)]
    buffer: Option<usize>,
    /// Set IP_RECVERR
    #[arg(long)]
    hear_drops: bool,
}

pub fn burst(args: &Burst) -> anyhow::Result<()> {
    let sender = socket::sender(0, args.buffer)?;
    sender.set_nonblocking(true)?;
    if args.hear_drops {
        socket::hear_drops(&sender)?;
    }
    let (mut sent, mut blocked, mut refused, mut before_refusal) = (0, 0, 0, 0);
    for _ in 0..args.count {
        match sender.send_to(&PAYLOAD, (args.address, FIRST_PORT)) {
            Ok(_) => sent += 1,
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::AGAIN) => blocked += 1,
                Some(Errno::NOBUFS) => refused += 1,
                _ => return Err(error.into()),
            },
        }
        if refused == 0 {
            before_refusal = sent;
        }
        sleep(Duration::from_millis(args.pause));
    }
    println!("sent={sent}\nblocked={blocked}\nrefused={refused}\nbefore_refusal={before_refusal}");
    Ok(())
}

#[derive(clap::Args)]
pub struct Flood {
    address: IpAddr,
    /// Each sends to a port of its own
    #[arg(long)]
    senders: u16,
    /// Tie the senders to CPUs, from this one up
    #[arg(long)]
    first_cpu: Option<usize>,
    #[arg(long)]
    seconds: f64,
}

pub fn flood(args: &Flood) -> anyhow::Result<()> {
    let (start, duration) = (Instant::now(), Duration::try_from_secs_f64(args.seconds)?);
    socket::in_parallel(0..args.senders, |index| {
        if let Some(first) = args.first_cpu {
            socket::move_to(first + usize::from(index))?;
        }
        let sender = socket::sender(0, None)?;
        sender.set_write_timeout(Some(duration))?;
        sender.connect((args.address, FIRST_PORT + index))?;
        while start.elapsed() < duration {
            for _ in 0..64 {
                // The link may come and go, and the far end may refuse the port.
                if sender.send(&PAYLOAD).is_err() {
                    sleep(Duration::from_millis(1));
                    break;
                }
            }
        }
        Ok(())
    })?;
    println!("microseconds={}", start.elapsed().as_micros());
    Ok(())
}

//! Floods an address from its own UDP socket, at the pace of a daemon's grants.
//!
//! ```sh
//! cargo run --release -p fairwire-client --example udp -- CLASS ADDRESS:PORT [SECONDS] [SOCKET]
//! ```

use std::error::Error;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use fairwire_client::{Closed, Grants, Options, Request};

const PAYLOAD: [u8; 1200] = [0; 1200];
const PATIENCE: Duration = Duration::from_millis(100);

fn main() -> ExitCode {
    let done = run().inspect_err(|error| eprintln!("{error}"));
    done.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let (Some(class), Some(target)) = (args.next(), args.next()) else {
        return Err("usage: udp CLASS ADDRESS:PORT [SECONDS] [SOCKET]".into());
    };
    let target: SocketAddr = target.parse()?;
    let seconds = args.next().map_or(Ok(5.0), |text| text.parse())?;
    let (start, duration) = (Instant::now(), Duration::try_from_secs_f64(seconds)?);
    let path = args.next().unwrap_or(Options::DEFAULT_SOCKET.into());

    // A request counts the headers of Ethernet, IP and UDP.
    let (socket, headers) = match target {
        SocketAddr::V4(_) => (UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?, 14 + 20 + 8),
        SocketAddr::V6(_) => (UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?, 14 + 40 + 8),
    };
    // The datagrams are all alike. A real program's handle would say which one is meant.
    let request = Request::new(0, PAYLOAD.len() as u32 + headers)?;
    let mut client = Grants::connect(&Options::new(class).socket(path).capacity(64))?;

    let mut sent = 0;
    while start.elapsed() < duration {
        // A full mailbox is as it should be, and a closed one shows below.
        let _ = client.send_batch(iter::repeat(request));
        let mut granted = 0;
        let count = |reply: fairwire_client::Reply| granted += usize::from(reply.is_ok());
        if let Err(Closed) = client
            .wait(PATIENCE)
            .and_then(|()| client.receive(64, count))
        {
            thread::sleep(PATIENCE);
            if client.reconnect().is_ok() {
                eprintln!("reconnected");
            }
        }
        for _ in 0..granted {
            socket.send_to(&PAYLOAD, target)?;
        }
        sent += granted;
    }
    let mbits = (sent * PAYLOAD.len() * 8) as f64 / seconds / 1e6;
    println!("{sent} datagrams, {mbits:.1} Mbit/s of payload");
    Ok(())
}

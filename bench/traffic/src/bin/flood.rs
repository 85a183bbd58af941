//! Ordinary programs that send UDP as fast as they may: a thread and a blocking socket each.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
struct Args {
    address: Ipv4Addr,
    #[arg(long)]
    milliseconds: u64,
    /// The length of a datagram's payload
    #[arg(long)]
    len: usize,
    /// How many senders to deal out to the ports
    #[arg(long)]
    senders: usize,
    #[arg(required = true)]
    ports: Vec<u16>,
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    let connect = |&port: &u16| {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.connect((args.address, port)).map(|()| socket)
    };
    let sockets = args.ports.iter().cycle().take(args.senders).map(connect);
    let sockets = sockets.collect::<io::Result<Vec<_>>>()?;
    // Or the first senders would take the CPU from the thread that starts the rest.
    let start = Arc::new(Barrier::new(sockets.len() + 1));
    for socket in sockets {
        let (start, payload) = (start.clone(), vec![0; args.len]);
        thread::spawn(move || {
            start.wait();
            while socket.send(&payload).is_ok() {}
        });
    }
    start.wait();
    println!("started");
    thread::sleep(Duration::from_millis(args.milliseconds));
    Ok(())
}

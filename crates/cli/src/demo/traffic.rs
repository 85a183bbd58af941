//! The demo's senders and receivers, a thread each. They end with the process.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use fairwire_buffer::Pool;
use fairwire_packet::{Framing, Summary, build};
use fairwire_port::{MemoryPort, Port};
use rustix::event::{PollFd, PollFlags, poll};

use super::cast::{
    BULK, FLOOD_BPS, FULL_FRAME, LIGHT_INTERVAL, LIGHT_PORT, TCP_PAYLOAD, UDP_PAYLOAD,
};
use super::network::{Network, RECEIVER, SENDER};
use super::tally::Tally;

const FLOOD_INTERVAL: Duration = Duration::from_nanos(FULL_FRAME * 8_000_000_000 / FLOOD_BPS);

fn spawn(
    tally: &Arc<Tally>,
    work: impl FnOnce(&Tally) -> anyhow::Result<()> + Send + 'static,
) -> io::Result<()> {
    let tally = Arc::clone(tally);
    let run = move || {
        if let Err(error) = work(&tally) {
            tally.fail(error.context("the demo's traffic stopped"));
        }
    };
    thread::Builder::new().spawn(run).map(drop)
}

/// Starts real TCP and UDP from the sender's namespace to the receiver's.
pub fn over_sockets(network: &Network, tally: &Arc<Tally>) -> io::Result<()> {
    let shared = Arc::clone(tally);
    network.receiver.run(move || start_receivers(&shared))?;
    let shared = Arc::clone(tally);
    network.sender.run(move || start_senders(&shared))
}

fn start_receivers(tally: &Arc<Tally>) -> io::Result<()> {
    for (class, bulk) in BULK.iter().enumerate() {
        if bulk.transfers == 0 {
            start_udp_receiver(bulk.port, tally)?;
            continue;
        }
        let listener = TcpListener::bind((RECEIVER, bulk.port))?;
        for _ in 0..bulk.transfers {
            let listener = listener.try_clone()?;
            spawn(tally, move |tally| receive_tcp(&listener, class, tally))?;
        }
    }
    start_udp_receiver(LIGHT_PORT, tally)
}

fn receive_tcp(listener: &TcpListener, class: usize, tally: &Tally) -> anyhow::Result<()> {
    let (mut stream, _) = listener.accept()?;
    let mut buffer = vec![0; 1 << 16];
    while let bytes @ 1.. = stream.read(&mut buffer)? {
        tally.bulk_arrived(class, bytes, TCP_PAYLOAD);
    }
    Ok(())
}

fn start_udp_receiver(port: u16, tally: &Arc<Tally>) -> io::Result<()> {
    let socket = UdpSocket::bind((RECEIVER, port))?;
    let mut buffer = [0; UDP_PAYLOAD];
    spawn(tally, move |tally| {
        loop {
            let bytes = socket.recv(&mut buffer)?;
            datagram_arrived(port, &buffer[..bytes], tally);
        }
    })
}

fn datagram_arrived(port: u16, payload: &[u8], tally: &Tally) {
    match BULK.iter().position(|bulk| bulk.port == port) {
        Some(class) => tally.bulk_arrived(class, payload.len(), UDP_PAYLOAD),
        None => tally.light_arrived(payload),
    }
}

fn start_senders(tally: &Arc<Tally>) -> io::Result<()> {
    for bulk in &BULK {
        let port = bulk.port;
        for _ in 0..bulk.transfers {
            spawn(tally, move |tally| send_tcp(port, tally))?;
        }
        if bulk.transfers == 0 {
            let socket = UdpSocket::bind((SENDER, 0))?;
            let send = move || send_udp(&socket, port, &[0; UDP_PAYLOAD]);
            spawn(tally, |tally| tally.pace(FLOOD_INTERVAL, send))?;
        }
    }
    let socket = UdpSocket::bind((SENDER, 0))?;
    spawn(tally, move |tally| {
        tally.pace(LIGHT_INTERVAL, || {
            send_udp(&socket, LIGHT_PORT, &tally.light_leaves())
        })
    })
}

fn send_tcp(port: u16, tally: &Tally) -> anyhow::Result<()> {
    let mut stream = TcpStream::connect((RECEIVER, port)).context("cannot connect")?;
    // Linux's usual choice. A kernel that lacks it keeps its own, and the demo still holds.
    let _ = rustix::net::sockopt::set_tcp_congestion(&stream, "cubic");
    let bytes = vec![0; 1 << 16];
    while !tally.is_over() {
        stream.write_all(&bytes)?;
    }
    Ok(())
}

fn send_udp(socket: &UdpSocket, port: u16, payload: &[u8]) -> anyhow::Result<()> {
    socket.send_to(payload, (RECEIVER, port))?;
    Ok(())
}

/// Starts a UDP flood for every bulk class, and the light flow, between two ports in memory.
pub fn in_memory(ends: [MemoryPort; 2], pool: &Pool, tally: &Arc<Tally>) -> io::Result<()> {
    let [sender, receiver] = ends.map(Arc::new);
    let frame = |port, payload: &[u8]| {
        let (src, dst) = ((SENDER, port).into(), SocketAddr::from((RECEIVER, port)));
        build::Frame::udp(src, dst).payload(payload).build()
    };
    let sender = || {
        let (port, mut cache, mut frames) = (Arc::clone(&sender), pool.cache(), Vec::new());
        move |bytes: &[u8]| {
            frames.extend(cache.copy(bytes));
            port.send(0, &mut cache, &mut frames)?;
            // As on a wire, what the port has no room for is lost.
            frames.clear();
            Ok(())
        }
    };

    let (mut send, mut random) = (sender(), fastrand::Rng::new());
    let floods = BULK
        .each_ref()
        .map(|bulk| frame(bulk.port, &[0; UDP_PAYLOAD]));
    spawn(tally, move |tally| {
        // At random, or a full FIFO would always admit whichever class came first.
        let interval = FLOOD_INTERVAL / BULK.len() as u32;
        tally.pace(interval, || send(&floods[random.usize(..floods.len())]))
    })?;
    let mut send = sender();
    spawn(tally, move |tally| {
        tally.pace(LIGHT_INTERVAL, || {
            send(&frame(LIGHT_PORT, &tally.light_leaves()))
        })
    })?;
    let pool = pool.clone();
    spawn(tally, move |tally| receive_frames(&receiver, &pool, tally))
}

fn receive_frames(port: &MemoryPort, pool: &Pool, tally: &Tally) -> anyhow::Result<()> {
    const UDP_HEADER: usize = 8;
    let (mut cache, mut frames) = (pool.cache(), Vec::new());
    let bell = port.wake_fd(0).context("the port cannot wake its reader")?;
    loop {
        if port.receive(0, &mut cache, &mut frames, 64)? == 0 && port.arm(0) {
            rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&bell, PollFlags::IN)], None))?;
        }
        for frame in frames.drain(..) {
            let summary = Summary::parse(&frame, Framing::Ethernet);
            if let Some(((_, port), udp)) = summary.ports().zip(summary.transport_offset()) {
                datagram_arrived(port, &frame[udp + UDP_HEADER..], tally);
            }
            cache.free(frame);
        }
    }
}

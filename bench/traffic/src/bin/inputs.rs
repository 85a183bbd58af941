//! Seeded files for the commands to read: a tree of subscribers, and a capture of their traffic.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use fairwire_packet::build::Frame;
use fairwire_port::capture::{LinkHeader, LinkType, Writer};
use fastrand::Rng;

#[derive(Parser)]
struct Args {
    /// The file to write, which must not exist
    file: PathBuf,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1 << 22))]
    subscribers: u32,
    #[command(subcommand)]
    kind: Kind,
}

#[derive(Subcommand)]
enum Kind {
    /// A configuration for wan0 and lan0, whose subscribers lie `depth` levels down
    Tree { depth: u32 },
    /// A pcap file of this many flows and frames, which lasts about `seconds`
    Capture {
        flows: u32,
        frames: u32,
        seconds: f64,
    },
}

fn main() -> io::Result<()> {
    let args = Args::parse();
    let file = File::create_new(&args.file)?;
    match args.kind {
        Kind::Tree { depth } => tree(BufWriter::new(file), args.subscribers, depth),
        Kind::Capture {
            flows,
            frames,
            seconds,
        } => capture(file, args.subscribers, flows, frames, seconds),
    }
}

/// Neighbours in the tree are far apart in address. Each has room for a /30 and a /56.
fn addresses(subscriber: u32) -> (Ipv4Addr, Ipv6Addr) {
    let place = subscriber.wrapping_mul(2_654_435_761) % (1 << 22);
    let v6 = 0x2001_0db8 << 96 | u128::from(place) << 72;
    ((10 << 24 | place << 2).into(), v6.into())
}

fn tree(mut out: impl Write, subscribers: u32, depth: u32) -> io::Result<()> {
    let rng = &mut Rng::with_seed(1);
    writeln!(out, "[link]\nbetween = ['wan0', 'lan0']\nrate = '10gbit'")?;
    let width = |level| f64::from(subscribers).powf(f64::from(level) / f64::from(depth));
    for level in 1..=depth {
        for number in 0..width(level).round() as u32 {
            writeln!(out, "\n[[class]]\nname = 'node-{level}-{number}'")?;
            if level > 1 {
                let parent = number % width(level - 1).round() as u32;
                writeln!(out, "parent = 'node-{}-{parent}'", level - 1)?;
            }
            writeln!(out, "weight = {}", rng.u32(1..=20))?;
            if level == depth {
                plan(&mut out, number, rng)?;
            } else if rng.bool() {
                writeln!(out, "max = '{}gbit'", rng.u32(1..=9))?;
            }
        }
    }
    out.flush()
}

fn plan(out: &mut impl Write, subscriber: u32, rng: &mut Rng) -> io::Result<()> {
    let (down, up) = (rng.u32(10..2500), rng.u32(2..500));
    writeln!(out, "max = {{ down = '{down}mbit', up = '{up}mbit' }}")?;
    if rng.u32(..10) == 0 {
        writeln!(out, "min = '8kbit'")?;
    }
    let (v4, v6) = addresses(subscriber);
    let (v4_bits, v6_bits) = (rng.u32(30..=32), 56 + 4 * rng.u32(..3));
    writeln!(
        out,
        "match = [{{ address = ['{v4}/{v4_bits}', '{v6}/{v6_bits}'] }}]"
    )
}

/// Below `count`, and as likely to have one number of digits as another.
fn skewed(count: u32, rng: &mut Rng) -> u32 {
    (f64::from(count + 1).powf(rng.f64()) as u32 - 1).min(count - 1)
}

struct Flow {
    client: SocketAddr,
    server: SocketAddr,
    sent: u32,
}

impl Flow {
    /// Two in five are IPv6. Its first frame goes up, with the server's name.
    fn begin(subscriber: u32, rng: &mut Rng) -> (Self, Frame) {
        let ((v4, v6), site) = (addresses(subscriber), skewed(1 << 16, rng));
        let (client, server): (IpAddr, IpAddr) = match rng.u32(..5) {
            0 | 1 => (
                v6.into(),
                Ipv6Addr::from(0x3fff << 112 | u128::from(site)).into(),
            ),
            _ => (v4.into(), Ipv4Addr::from(0xc612_0000 | site).into()),
        };
        let host = format!("www.site-{site}.example");
        let (port, first) = match rng.u32(..10) {
            0 => (80, format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n").into()),
            1 | 2 => (OPAQUE, Vec::from_iter((0..100).map(|_| rng.u8(..)))),
            _ => (443, client_hello(&host)),
        };
        let flow = Self {
            client: (client, rng.u16(1024..)).into(),
            server: (server, port).into(),
            sent: 1,
        };
        let frame = flow.frame(flow.client, flow.server).payload(&first);
        (flow, frame)
    }

    fn frame(&self, from: SocketAddr, to: SocketAddr) -> Frame {
        match self.server.port() {
            OPAQUE => Frame::udp(from, to),
            _ => Frame::tcp(from, to).segment(self.sent, 1, ACK),
        }
    }

    /// A frame that comes down: bare, of any length, or full.
    fn go_on(&mut self, noise: &[u8], rng: &mut Rng) -> Frame {
        let len = [0, rng.usize(..1400), 1400][rng.usize(..3)];
        let payload = &noise[rng.usize(..noise.len() - len)..][..len];
        let frame = self.frame(self.server, self.client).payload(payload);
        self.sent = self.sent.wrapping_add(len as u32);
        frame
    }
}

/// The port of the UDP flows, which carry nothing that has a name.
const OPAQUE: u16 = 7777;
const ACK: u8 = 0x10;

fn client_hello(host: &str) -> Vec<u8> {
    let counted =
        |before: &[u8], bytes: &[u8]| [before, &(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let name = counted(&[0, 0], &counted(&[], &counted(&[0], host.as_bytes())));
    let fixed = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0x13, 1, 1, 0]].concat();
    counted(&[22, 3, 1], &counted(&[1, 0], &counted(&fixed, &name)))
}

/// A few subscribers have most of the flows, and young flows most of the frames. Frames come in
/// trains, and trains in bursts at four times the mean rate.
fn capture(file: File, subscribers: u32, flows: u32, frames: u32, seconds: f64) -> io::Result<()> {
    const EPOCH: u64 = 1_700_000_000_000_000_000;
    let (rng, mut writer) = (
        &mut Rng::with_seed(2),
        Writer::new(file, LinkType::Ethernet)?,
    );
    let noise = Vec::from_iter((0..1 << 16).map(|_| rng.u8(..)));
    let (mut begun, mut current) = (Vec::<Flow>::new(), 0);
    let (gap, mut time) = (seconds * 1e9 / f64::from(frames), 0.0);
    for number in 0..u64::from(frames) {
        let frame = if begun.len() as u64 * u64::from(frames) <= number * u64::from(flows) {
            // Half are anybody's, so that the whole tree is used.
            let subscriber = [skewed(subscribers, rng), rng.u32(..subscribers)][rng.usize(..2)];
            let (flow, frame) = Flow::begin(subscriber, rng);
            begun.push(flow);
            frame
        } else {
            if rng.u32(..3) == 0 {
                current = begun.len() - 1 - skewed(begun.len() as u32, rng) as usize;
            }
            begun[current].go_on(&noise, rng)
        };
        time += gap * if rng.u32(..1000) == 0 { 750.0 } else { 0.25 };
        let frame = frame.build();
        let len = frame.len() as u32;
        writer.write(EPOCH + time as u64, &LinkHeader::default(), &frame, len)?;
    }
    writer.finish()
}

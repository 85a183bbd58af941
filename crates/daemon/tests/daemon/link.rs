//! A configuration's lane in virtual time, with a log of all that leaves it.

use std::ops::Range;

use fairwire_buffer::{Checksum, Frame, Offload, Segmentation};
use fairwire_config::{Config, Direction};
use fairwire_daemon::Simulation;
use fairwire_daemon::lane::{Counters, Lineage, Outlet, Watcher};
use fairwire_packet::build;
use fairwire_sched::{ClassId, Departure, Nanos};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;

pub struct Sent {
    pub class: ClassId,
    pub arrival: u64,
    pub at: u64,
    pub charged: u32,
    pub offload: Offload,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Log(pub Vec<Sent>);

impl Watcher for Log {
    fn sent(&mut self, departure: &Departure<u32>, frame: &Frame) {
        self.0.push(Sent {
            class: departure.class,
            arrival: frame.stamp(),
            at: departure.at.0,
            charged: departure.len,
            offload: frame.offload(),
            bytes: frame.to_vec(),
        });
    }
}

pub struct Link {
    pub config: Config,
    simulation: Simulation<Log>,
}

impl Link {
    pub fn new(text: &str) -> Self {
        let config = Config::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let simulation = Simulation::new(config.policy(Direction::Down), Log::default()).unwrap();
        Self { config, simulation }
    }

    pub fn reload(&mut self, at: u64, text: &str) {
        let config = Config::parse(text).unwrap_or_else(|error| panic!("{error}"));
        self.simulation.run_until(Nanos(at));
        let lineage = Lineage::new(&self.config, &config);
        self.simulation.reload(&lineage, Direction::Down).unwrap();
        self.config = config;
    }

    pub fn outlet(&self) -> &Outlet {
        self.simulation.outlet()
    }

    pub fn offer(&mut self, at: u64, bytes: &[u8]) {
        self.offer_offloaded(at, bytes, Offload::default());
    }

    pub fn offer_offloaded(&mut self, at: u64, bytes: &[u8], offload: Offload) {
        let mut frame = self.simulation.cache().copy(bytes).unwrap();
        frame.set_offload(offload);
        frame.set_stamp(at);
        self.simulation.offer(Nanos(at), frame);
    }

    /// Offers each of `frames` at `bits_per_second`, counted with Ethernet's overhead.
    pub fn flood(&mut self, frames: &[Vec<u8>], bits_per_second: f64, during: Range<u64>) {
        let gap = (frames[0].len() + 24).max(84) as f64 * 8e9 / bits_per_second;
        let times = (0..).map(|index| during.start + (f64::from(index) * gap) as u64);
        for at in times.take_while(|at| during.contains(at)) {
            frames.iter().for_each(|frame| self.offer(at, frame));
        }
    }

    /// Everything that leaves, once the queues are empty.
    pub fn sent(&mut self) -> &[Sent] {
        self.simulation.drain();
        &self.simulation.watcher().0
    }

    pub fn id(&self, class: &str) -> ClassId {
        self.config.names.find(class).unwrap()
    }

    pub fn counters(&mut self, class: &str) -> Counters {
        self.simulation.drain();
        self.simulation.outlet().counters(self.id(class))
    }

    /// The class's rate in bit/s, from its first departure within `during` to its last.
    pub fn rate(&mut self, class: &str, during: Range<u64>) -> f64 {
        let class = self.id(class);
        let within = |sent: &&Sent| sent.class == class && during.contains(&sent.at);
        let sent: Vec<&Sent> = self.sent().iter().filter(within).collect();
        let (last, before) = sent.split_last().unwrap();
        let bytes: f64 = before.iter().map(|sent| f64::from(sent.charged)).sum();
        bytes * 8e9 / (last.at - sent[0].at) as f64
    }
}

/// A datagram to `port` of 10.0.0.1, in a frame of `len` bytes.
pub fn udp(port: u16, len: usize) -> Vec<u8> {
    udp_to(&format!("10.0.0.1:{port}")).len(len).build()
}

pub fn udp_to(destination: &str) -> build::Frame {
    let source = match destination.starts_with('[') {
        true => "[2001:db8:ffff::1]:4000",
        false => "192.0.2.1:4000",
    };
    build::Frame::udp(source.parse().unwrap(), destination.parse().unwrap())
}

/// The headers of [`merged_tcp`], and the payload of each of its segments.
pub const TCP_HEADERS: usize = 54;
pub const SEGMENT: usize = 1460;

/// A TCP frame to port 1 that stands for many segments, as Linux hands it over.
pub fn merged_tcp(payload: &[u8]) -> (Vec<u8>, Offload) {
    let (src, dst) = ("192.0.2.1:4000".parse(), "10.0.0.1:1".parse());
    let frame = build::Frame::tcp(src.unwrap(), dst.unwrap());
    let offload = Offload {
        checksum: Some(Checksum {
            start: 34,
            offset: 16,
        }),
        segmentation: Some(Segmentation::Tcp4),
        segment_size: SEGMENT as u16,
        ecn: false,
    };
    (frame.payload(payload).build(), offload)
}

pub fn noise(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}

/// A class for destination port `port`, with more `settings`.
pub fn class(name: &str, port: u16, settings: &str) -> String {
    format!("[[class]]\nname = '{name}'\nmatch = [{{ dst_port = {port} }}]\n{settings}\n")
}

#[track_caller]
pub fn assert_near(found: f64, wanted: f64, tolerance: f64) {
    assert!(
        (found / wanted - 1.0).abs() <= tolerance,
        "{found} is not within {tolerance} of {wanted}"
    );
}

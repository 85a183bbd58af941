//! Frames to inspect, and an inspector that runs each job at once.

use std::net::SocketAddr;

use fairwire_inspect::{App, Flow, Inspector, Options, Shard, Tracker, Worker};
use fairwire_packet::build::Frame;

pub const SECOND: u64 = 1_000_000_000;
pub const SYN: u8 = 0x02;
pub const ACK: u8 = 0x10;
pub const RST: u8 = 0x04;

/// Close to the end of the sequence space, so that streams wrap round.
const ORIGIN: u32 = u32::MAX - 40;

pub struct Probe {
    pub inspector: Inspector,
    pub tracker: Tracker,
    pub worker: Worker,
    pub shard: Shard,
    pub now: u64,
    pub jobs: usize,
}

impl Probe {
    pub fn new(options: Options) -> Self {
        let inspector = Inspector::new(options).unwrap();
        Self {
            tracker: inspector.tracker(),
            worker: inspector.worker(),
            shard: Shard::default(),
            inspector,
            now: 0,
            jobs: 0,
        }
    }

    /// Returns the pair hash of the frame's flow.
    pub fn add(&mut self, frame: &[u8]) -> Option<u32> {
        let seen = self.tracker.track(self.now, frame, frame.len() as u32)?;
        if let Some(job) = &seen.job {
            assert_eq!(job.pair_hash(), seen.flow.pair_hash());
            self.worker.inspect(&mut self.shard, job);
            self.jobs += 1;
        }
        Some(seen.flow.pair_hash())
    }

    pub fn add_all(&mut self, frames: &[Vec<u8>]) -> &mut Self {
        for frame in frames {
            self.add(frame);
        }
        self
    }

    /// Every flow, in the order that they began.
    pub fn finish(&mut self) -> Vec<Flow> {
        let mut flows: Vec<_> = self.tracker.end_all().collect();
        flows.iter_mut().for_each(|flow| self.worker.finish(flow));
        flows.sort_by_key(Flow::serial);
        assert_eq!(self.inspector.stats().memory, 0);
        flows
    }
}

pub fn flows(frames: &[Vec<u8>]) -> Vec<Flow> {
    Probe::new(Options::default()).add_all(frames).finish()
}

/// The application and host of frames that must be one flow.
#[track_caller]
pub fn name(frames: &[Vec<u8>]) -> (Option<App>, Option<String>) {
    let flows = flows(frames);
    assert_eq!(flows.len(), 1);
    (flows[0].app(), flows[0].host().map(str::to_owned))
}

pub fn named(app: App, host: &str) -> (Option<App>, Option<String>) {
    (Some(app), Some(host.to_owned()))
}

/// A client and a server, on ports that suggest nothing.
#[derive(Clone, Copy)]
pub struct Ends(pub SocketAddr, pub SocketAddr);

impl Ends {
    pub fn numbered(number: u32) -> Self {
        let client = std::net::Ipv4Addr::from_bits(0x0a00_0000 + number);
        Self((client, 40_000).into(), ([192, 0, 2, 1], 7777).into())
    }

    pub fn ipv6() -> Self {
        let [client, server] = ["[2001:db8::1]:40000", "[2001:db8::2]:7777"].map(str::parse);
        Self(client.unwrap(), server.unwrap())
    }

    pub fn back(self) -> Self {
        Self(self.1, self.0)
    }

    pub fn udp(self, payload: &[u8]) -> Vec<u8> {
        Frame::udp(self.0, self.1).payload(payload).build()
    }

    pub fn syn(self) -> Vec<u8> {
        self.control(0, SYN)
    }

    pub fn control(self, shift: u32, flags: u8) -> Vec<u8> {
        let sequence = (ORIGIN - 1).wrapping_add(shift);
        Frame::tcp(self.0, self.1)
            .segment(sequence, ORIGIN, flags)
            .build()
    }

    /// The segment at offset `at` of the stream.
    pub fn tcp(self, at: usize, payload: &[u8]) -> Frame {
        let frame = Frame::tcp(self.0, self.1).payload(payload);
        frame.segment(ORIGIN.wrapping_add(at as u32), ORIGIN, ACK)
    }

    /// `stream` in segments of `size` bytes.
    pub fn segments(self, stream: &[u8], size: usize) -> Vec<Vec<u8>> {
        let pieces = stream.chunks(size).enumerate();
        (pieces.map(|(index, piece)| self.tcp(index * size, piece).build())).collect()
    }
}

pub fn ends() -> Ends {
    Ends::numbered(1)
}

/// `bytes` after their length, which has `width` bytes.
pub fn counted(width: usize, bytes: &[u8]) -> Vec<u8> {
    [
        &bytes.len().to_be_bytes()[size_of::<usize>() - width..],
        bytes,
    ]
    .concat()
}

/// A ClientHello with `padding` bytes of another extension before the name.
pub fn hello(host: &str, padding: usize, cookie: Option<&[u8]>) -> Vec<u8> {
    let name = counted(2, &[&[0], &counted(2, host.as_bytes())[..]].concat());
    let extensions = [
        &[0, 21][..],
        &counted(2, &vec![0; padding]),
        &[0, 0],
        &counted(2, &name),
        &[0, 43, 0, 3, 2, 3, 4],
    ];
    let body = [
        &[3, 3][..],
        &[7; 32],
        &counted(1, &[9; 32]),
        &cookie.map_or(Vec::new(), |cookie| counted(1, cookie)),
        &[0, 2, 0x13, 1, 1, 0],
        &counted(2, &extensions.concat()),
    ];
    [&[1], &counted(3, &body.concat())[..]].concat()
}

pub fn record(bytes: &[u8]) -> Vec<u8> {
    [&[22, 3, 1], &counted(2, bytes)[..]].concat()
}

pub fn dns_query(host: &str) -> Vec<u8> {
    let labels = host
        .split('.')
        .flat_map(|label| counted(1, label.as_bytes()));
    let header = [0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    (header.into_iter().chain(labels).chain([0, 0, 1, 0, 1])).collect()
}

/// Cuts an untagged frame's datagram into fragments of `size` bytes, a multiple of eight.
pub fn fragments(frame: &[u8], id: u16, size: usize) -> Vec<Vec<u8>> {
    let is_ipv4 = frame[14] >> 4 == 4;
    let (headers, payload) = frame.split_at(if is_ipv4 { 34 } else { 54 });
    let fragment = |(index, piece): (usize, &[u8])| {
        let (at, mut frame) = (index * size, headers.to_vec());
        let more = u16::from(at + piece.len() < payload.len());
        if is_ipv4 {
            let fields = [20 + piece.len() as u16, id, more << 13 | (at / 8) as u16];
            frame[16..22].copy_from_slice(fields.map(u16::to_be_bytes).as_flattened());
        } else {
            // Hop-by-hop options come first, then the fragment header.
            frame[18..20].copy_from_slice(&(16 + piece.len() as u16).to_be_bytes());
            let next = std::mem::replace(&mut frame[20], 0);
            frame.extend([44, 0, 1, 4, 0, 0, 0, 0, next, 0]);
            frame.extend(
                [at as u16 | more, 0, id]
                    .map(u16::to_be_bytes)
                    .as_flattened(),
            );
        }
        [&frame, piece].concat()
    };
    payload.chunks(size).enumerate().map(fragment).collect()
}

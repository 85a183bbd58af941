//! One generated connection, with an exact number of packets: HTTP over TCP, or a DNS lookup.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};

use fairwire_packet::build::Frame;
use fastrand::Rng;

use super::content::{Kind, Library, SEGMENT};

/// The packets of a DNS lookup.
pub const LOOKUP: usize = 2;
/// The packets of the shortest HTTP connection.
pub const SHORTEST: usize = OPENING.len() + 2 + CLOSING.len();

const CLIENT: usize = 0;
const SERVER: usize = 1;
const FIN: u8 = 0x01;
const SYN: u8 = 0x02;
const ACK: u8 = 0x10;
const OPENING: [(usize, u8); 3] = [(CLIENT, SYN), (SERVER, SYN | ACK), (CLIENT, ACK)];
const CLOSING: [(usize, u8); 2] = [(CLIENT, FIN | ACK), (SERVER, FIN | ACK)];

pub struct Connection<'a> {
    number: u32,
    kind: Kind,
    is_lookup: bool,
    ends: [SocketAddr; 2],
    sequences: [u32; 2],
    left: usize,
    /// The next few segments: who sends each, its flags and its payload.
    script: VecDeque<(usize, u8, Cow<'a, [u8]>)>,
}

impl<'a> Connection<'a> {
    /// Each `number` has a client of its own.
    pub fn new(number: u32, packets: usize, kind: Kind, rng: &mut Rng) -> Self {
        let is_lookup = packets == LOOKUP;
        let client = Ipv4Addr::from_bits(0x0a00_0001 + number);
        let server = Ipv4Addr::new(198, 18, rng.u8(..), rng.u8(1..));
        let port = if is_lookup { 53 } else { 80 };
        Self {
            number,
            kind,
            is_lookup,
            ends: [(client, rng.u16(32_768..)).into(), (server, port).into()],
            sequences: [rng.u32(..), rng.u32(..)],
            left: packets,
            script: OPENING.map(bare).into(),
        }
    }

    pub fn left(&self) -> usize {
        self.left
    }

    pub fn next_frame(&mut self, library: &'a Library, rng: &mut Rng) -> Vec<u8> {
        let frame = if self.is_lookup {
            self.lookup(LOOKUP - self.left)
        } else {
            self.segment(library, rng)
        };
        self.left -= 1;
        frame.build()
    }

    fn segment(&mut self, library: &'a Library, rng: &mut Rng) -> Frame {
        let (from, flags, payload) = loop {
            match self.script.pop_front() {
                Some(segment) => break segment,
                None => self.plan(library, rng),
            }
        };
        let (sequence, acknowledged) = (self.sequences[from], self.sequences[1 - from]);
        let length = payload.len() as u32 + u32::from(flags & (SYN | FIN) != 0);
        self.sequences[from] = sequence.wrapping_add(length);
        Frame::tcp(self.ends[from], self.ends[1 - from])
            .segment(sequence, acknowledged, flags)
            .payload(&payload)
    }

    /// Plans a request and its response, or else the end.
    fn plan(&mut self, library: &'a Library, rng: &mut Rng) {
        match self.left.saturating_sub(CLOSING.len()) {
            0 => self.script.extend(CLOSING.map(bare)),
            1 => self.script.push_back(bare((CLIENT, ACK))),
            room => {
                let request = format!(
                    "GET /{:x} HTTP/1.1\r\nHost: site{}.example\r\nAccept-Encoding: gzip\r\n\r\n",
                    rng.u64(..),
                    self.number
                );
                (self.script).push_back((CLIENT, ACK, request.into_bytes().into()));
                // Every second segment is acknowledged.
                let response = library.response(self.kind, ((room - 1) * 2).div_ceil(3), rng);
                for (index, segment) in response.chunks(SEGMENT).enumerate() {
                    self.script.push_back((SERVER, ACK, segment.into()));
                    if index % 2 == 1 {
                        self.script.push_back(bare((CLIENT, ACK)));
                    }
                }
                self.script.truncate(room);
            }
        }
    }

    /// The query, from the client, or the answer, from the server.
    fn lookup(&self, from: usize) -> Frame {
        let (label, answers) = (format!("site{}", self.number), from as u8);
        let mut message = (self.sequences[CLIENT] as u16).to_be_bytes().to_vec();
        message.extend([
            0x01 | answers << 7,
            answers << 7,
            0,
            1,
            0,
            answers,
            0,
            0,
            0,
            0,
        ]);
        message.push(label.len() as u8);
        message.extend(label.bytes());
        message.extend(b"\x07example\0\0\x01\0\x01");
        if from == SERVER {
            message.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 198, 18, 0, 1]);
        }
        Frame::udp(self.ends[from], self.ends[1 - from]).payload(&message)
    }
}

fn bare((from, flags): (usize, u8)) -> (usize, u8, Cow<'static, [u8]>) {
    (from, flags, Cow::Borrowed(&[]))
}

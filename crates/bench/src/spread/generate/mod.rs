//! Seeded captures with the attributes of the paper's three, which were never published.
//!
//! A few long connections last the whole capture, among a pool of short ones that come and go.
//! Each sends in trains. The rate is steady but for spikes.

mod connection;
mod content;

use fastrand::Rng;

use super::capture::Frame;
use connection::Connection;
pub use content::patterns;
use content::{Kind, Library};

/// There is one spike in this many packets.
const PERIOD: usize = 20_000;
/// The packets in a spike.
const SPIKE: usize = 3_000;
/// The share of the short connections that are one DNS query and its answer.
const LOOKUPS: f64 = 0.2;

/// Whose packets make up a spike. The paper does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Spikes {
    /// Every connection speeds up alike
    All,
    /// The longest connection speeds up, as far as its packets go, and the rest keep their pace
    Longest,
}

/// The paper's table 1 and figure 1, and what gives its connection density.
pub struct Shape {
    pub name: &'static str,
    packets: usize,
    connections: usize,
    mean_mbps: f64,
    peak_mbps: f64,
    /// The share of the packets, and the content, of the longest connection.
    first: (f64, Kind),
    /// The same for the next nine together.
    next_nine: (f64, Kind),
    /// How many short connections are open at once.
    open: usize,
    /// The mean length of a train.
    train: f64,
}

pub const SHAPES: [Shape; 3] = [
    Shape {
        name: "dominant",
        packets: 454_988,
        connections: 2_224,
        mean_mbps: 13.0,
        peak_mbps: 38.0,
        first: (0.52, Kind::Binary),
        next_nine: (0.2, Kind::Mixed),
        open: 40,
        train: 8.0,
    },
    Shape {
        name: "many",
        packets: 1_567_397,
        connections: 105_691,
        mean_mbps: 27.0,
        peak_mbps: 74.0,
        first: (0.0003, Kind::Mixed),
        next_nine: (0.002, Kind::Mixed),
        open: 2_000,
        train: 2.15,
    },
    Shape {
        name: "balanced",
        packets: 1_236_710,
        connections: 43_357,
        mean_mbps: 57.0,
        peak_mbps: 75.0,
        first: (0.06, Kind::Mixed),
        next_nine: (0.055, Kind::Mixed),
        open: 600,
        train: 3.7,
    },
];

impl Shape {
    /// The frames of a capture with `scale` times the paper's packets and connections.
    pub fn generate(&self, scale: f64, seed: u64, spikes: Spikes) -> Vec<Frame> {
        let rng = &mut Rng::with_seed(seed);
        let library = Library::new(rng);
        let packets = self.packets as f64 * scale;
        let shares = [self.first].into_iter();
        let shares = shares.chain([(self.next_nine.0 / 9.0, self.next_nine.1); 9]);
        let mut long: Vec<_> = (shares.zip(0..))
            .map(|((share, kind), number)| {
                Connection::new(number, (packets * share) as usize, kind, rng)
            })
            .collect();
        let mut left = packets as usize;
        let count = (self.connections as f64 * scale) as usize;
        let short = left - long.iter().map(Connection::left).sum::<usize>();
        let mut lengths = short_lengths(count.saturating_sub(long.len()).max(1), short, rng);
        // Each starts early enough to end at the common pace, or the last would have the link alone.
        lengths.sort_by_cached_key(|length| rng.usize(..=short.saturating_sub(length * self.open)));
        let mut waiting = lengths.into_iter().zip(long.len() as u32..);
        let mut open = Vec::new();

        let in_spike = place_spikes(left, rng);
        let surplus = 1.0 - self.mean_mbps / self.peak_mbps;
        let mut frames = Vec::with_capacity(left);
        while left > 0 {
            open.extend(
                (waiting.by_ref().take(self.open - open.len()))
                    .map(|(packets, number)| Connection::new(number, packets, Kind::Mixed, rng)),
            );
            // Each is chosen in proportion to what it has left, so that all last to the end.
            let mut draw = rng.usize(..left);
            if spikes == Spikes::Longest && in_spike[frames.len()] && rng.f64() < surplus {
                draw = 0;
            }
            let mut is_drawn = |connection: &Connection| {
                let (rest, found) = draw.overflowing_sub(connection.left());
                draw = rest;
                found
            };
            let (among, index) = match long.iter().position(&mut is_drawn) {
                Some(index) => (&mut long, index),
                None => {
                    let index = rng.usize(..open.len());
                    (&mut open, index)
                }
            };
            loop {
                frames.push(among[index].next_frame(&library, rng));
                left -= 1;
                if among[index].left() == 0 {
                    among.swap_remove(index);
                    break;
                }
                if rng.f64() * self.train < 1.0 {
                    break;
                }
            }
        }
        self.stamp(frames, in_spike)
    }

    /// Gives each frame its time.
    fn stamp(&self, frames: Vec<Vec<u8>>, in_spike: Vec<bool>) -> Vec<Frame> {
        let bytes = |spike| {
            let frames = frames.iter().zip(&in_spike).filter(|(_, s)| **s == spike);
            frames.map(|(frame, _)| frame.len()).sum::<usize>() as f64
        };
        // Nanoseconds a byte. The steady pace is whatever makes the mean come out right.
        let (mean, peak) = (8e3 / self.mean_mbps, 8e3 / self.peak_mbps);
        let steady = mean + (mean - peak) * bytes(true) / bytes(false);
        let mut time = 0.0;
        let stamp = |(bytes, spike): (Vec<u8>, bool)| {
            let start = time as u64;
            time += bytes.len() as f64 * if spike { peak } else { steady };
            Frame::new(start, bytes.len() as u32, bytes)
        };
        frames.into_iter().zip(in_spike).map(stamp).collect()
    }
}

/// Says of each packet whether it is in a spike.
fn place_spikes(packets: usize, rng: &mut Rng) -> Vec<bool> {
    let mut in_spike = vec![false; packets];
    for period in in_spike.chunks_mut(PERIOD) {
        let length = period.len() * SPIKE / PERIOD;
        let start = rng.usize(..period.len() - length);
        period[start..start + length].fill(true);
    }
    in_spike
}

/// Shares `packets` among `count` connections, with a tail that is heavy but cut short.
fn short_lengths(count: usize, packets: usize, rng: &mut Rng) -> Vec<usize> {
    let mut draw = |index| match index > 0 && rng.f64() < LOOKUPS {
        true => (connection::LOOKUP, 0.0),
        false => (connection::SHORTEST, (rng.f64() + 0.01).powf(-0.7) - 0.99),
    };
    let draws: Vec<(usize, f64)> = (0..count).map(&mut draw).collect();
    let mut spare = packets - draws.iter().map(|draw| draw.0).sum::<usize>();
    let each = spare as f64 / draws.iter().map(|draw| draw.1).sum::<f64>();
    let mut owed = 0.0;
    let mut lengths = Vec::with_capacity(count);
    for (least, weight) in draws {
        owed += weight * each;
        let extra = (owed as usize).min(spare);
        (owed, spare) = (owed - extra as f64, spare - extra);
        lengths.push(least + extra);
    }
    lengths[0] += spare;
    lengths
}

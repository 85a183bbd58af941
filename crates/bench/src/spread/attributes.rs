//! The attributes of a capture, as in the paper's table 1 and figure 1.

use std::collections::HashSet;

use serde::Serialize;

use super::capture::{Capture, Frame};

/// The least time over which the peak rate is taken, in nanoseconds.
const SUSTAINED: u64 = 1_000_000;

#[derive(Debug, Serialize)]
pub struct Attributes {
    packets: usize,
    packets_inspected: usize,
    connections: usize,
    mean_bytes: f64,
    mean_mbps: f64,
    max_mbps: f64,
    /// The mean number of connections in a hundred packets.
    connection_density: f64,
    top_packets_percent: f64,
    ns_per_packet: f64,
    top_time_percent: f64,
    top_ten_time_percent: f64,
}

impl Attributes {
    /// `costs` has the nanoseconds that each job takes.
    pub fn of(capture: &Capture, costs: &[u32]) -> Self {
        let packets = capture.frames.len() as f64;
        let hundreds = capture.connections.chunks(100);
        let count = hundreds.len();
        let distinct = hundreds.map(|hundred| hundred.iter().collect::<HashSet<_>>().len());
        let mut times = vec![0.0; capture.packets.len()];
        for (arrival, &cost) in capture.arrivals.iter().zip(costs) {
            times[arrival.connection] += f64::from(cost);
        }
        times.sort_by(|a, b| b.total_cmp(a));
        let time: f64 = times.iter().sum();
        let most = capture.packets.iter().fold(0, |most, &n| n.max(most));
        Self {
            packets: capture.frames.len(),
            packets_inspected: capture.arrivals.len(),
            connections: capture.packets.len(),
            mean_bytes: capture.bits() / 8.0 / packets,
            mean_mbps: capture.bits() * 1e3 / capture.duration() as f64,
            max_mbps: peak_mbps(&capture.frames),
            connection_density: distinct.sum::<usize>() as f64 / count as f64,
            top_packets_percent: 100.0 * most as f64 / packets,
            ns_per_packet: time / packets,
            top_time_percent: 100.0 * times[0] / time,
            top_ten_time_percent: 100.0 * times.iter().take(10).sum::<f64>() / time,
        }
    }
}

fn peak_mbps(frames: &[Frame]) -> f64 {
    let (mut start, mut bytes, mut peak) = (0, 0, 0.0);
    for frame in frames {
        while frame.time - frames[start].time >= SUSTAINED {
            peak = (bytes as f64 * 8e3 / (frame.time - frames[start].time) as f64).max(peak);
            bytes -= u64::from(frames[start].len);
            start += 1;
        }
        bytes += u64::from(frame.len);
    }
    peak
}

#[cfg(test)]
mod tests {
    use super::super::generate::{SHAPES, Spikes};
    use super::*;

    #[test]
    fn generated_captures_have_the_attributes_of_table_1() {
        let table = [
            [454_988.0, 2_224.0, 13.0, 38.0, 7.0],
            [1_567_397.0, 105_691.0, 27.0, 74.0, 50.0],
            [1_236_710.0, 43_357.0, 57.0, 75.0, 29.0],
        ];
        for (shape, paper) in SHAPES.iter().zip(table) {
            let capture =
                Capture::new(shape.generate(0.05, 3, Spikes::All), Default::default()).unwrap();
            let found = Attributes::of(&capture, &[]);
            let ours = [
                found.packets as f64 * 20.0,
                found.connections as f64 * 20.0,
                found.mean_mbps,
                found.max_mbps,
                found.connection_density,
            ];
            let is_close = |(ours, paper): (&f64, f64)| (ours / paper - 1.0).abs() < 0.1;
            assert!(ours.iter().zip(paper).all(is_close), "{found:?}");
            assert!(found.mean_bytes > 300.0, "{found:?}");
            assert_eq!(found.top_packets_percent > 50.0, shape.name == "dominant");
        }
    }

    #[test]
    fn a_seed_fixes_a_capture() {
        let frames = |seed| SHAPES[0].generate(0.01, seed, Spikes::All).into_iter();
        let frames = |seed| frames(seed).map(|frame| (frame.time, frame.bytes));
        assert!(frames(1).eq(frames(1)));
        assert!(frames(1).ne(frames(2)));
    }
}

//! How many relays, threads and buffers a configuration gets.

use std::num::NonZero;
use std::thread;

use fairwire_buffer::{Capacity, Pool};
use fairwire_config::{Config, Direction, Link, Wait};
use fairwire_metronome::Settings;

use super::Error;
use crate::lane;

/// Sending costs the most, and one thread at a time sends each way, so more gain little.
const DEFAULT_RELAYS: usize = 4;

/// Each relay takes two of the pool's caches. Further threads are backups.
const MOST_RELAYS: usize = 16;

/// How many relays to run, if there are receive queues enough.
pub(super) fn relays(link: &Link) -> usize {
    // The kernel's own work on each frame needs the other half.
    let half = thread::available_parallelism().map_or(1, NonZero::get) / 2;
    let wanted = match (link.wait, link.threads, &link.cpus) {
        // By the paper's rule, the threads race for queues instead of owning them.
        (Wait::Metronome, ..) | (_, None, None) => half.min(DEFAULT_RELAYS),
        (_, Some(threads), _) => threads,
        (_, None, Some(cpus)) => cpus.len(),
    };
    wanted.clamp(1, MOST_RELAYS)
}

/// For each of up to `relays` relays, its receive queues of each port. None is left without.
///
/// A single relay has them all. Otherwise each serves one direction, so that the two run apart.
pub(super) fn deal(relays: usize, queues: [usize; 2]) -> Vec<[Vec<usize>; 2]> {
    let mut hands = vec![[Vec::new(), Vec::new()]; relays];
    for (port, count) in queues.into_iter().enumerate() {
        let seats = (port.min(relays - 1)..relays).step_by(2).cycle();
        for (queue, seat) in (0..count).zip(seats) {
            hands[seat][port].push(queue);
        }
    }
    hands.retain(|hand| hand.iter().any(|queues| !queues.is_empty()));
    hands
}

pub(super) fn settings(link: &Link, node: Option<usize>) -> Settings {
    Settings {
        wait: link.wait,
        latency: link.latency_or_default(),
        threads: link.threads,
        cpus: link.cpus.clone().unwrap_or_default(),
        node,
        ..Settings::default()
    }
}

/// A pool that outlasts the queues of both directions, with `chunks` chunks besides.
pub fn pool(config: &Config, chunks: u32) -> Result<Pool, Error> {
    let intakes = relays(&config.link).div_ceil(2);
    let [down, up] =
        Direction::BOTH.map(|way| lane::capacity(config.policy(way).tree.limits, intakes));
    let capacity = Capacity {
        frames: down.frames.saturating_add(up.frames),
        bytes: down.bytes.saturating_add(up.bytes),
    };
    Ok(Pool::with_chunks(capacity, chunks)?)
}

#[cfg(test)]
mod tests {
    use super::deal;

    #[test]
    fn every_queue_is_dealt_once() {
        for relays in 1..=9 {
            for queues in [[1, 1], [1, 8], [5, 3], [64, 64]] {
                let hands = deal(relays, queues);
                assert!(hands.len() <= relays && hands.len() >= relays.min(2));
                for port in 0..2 {
                    let mut dealt: Vec<_> = hands.iter().flat_map(|h| h[port].clone()).collect();
                    dealt.sort_unstable();
                    assert!(dealt.into_iter().eq(0..queues[port]));
                }
            }
        }
    }
}

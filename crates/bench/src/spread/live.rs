//! A pass on real threads, with the real inspector.

use std::hint::spin_loop;

use fairwire_inspect::Shard;
use fairwire_metronome::clock;
use fairwire_spread::{Options, Settings, Spreader, Wait, Work, assemble};

use super::cache::Tally;
use super::capture::{Capture, Job};
use super::trial::{Feed, OUTSTANDING, Outcome, Waits};
use crate::{Error, cores};

/// A paced sender counts the packets outstanding once in this many.
const CHECK: usize = 32;

struct Packet {
    job: Job,
    hash: u32,
    is_small: bool,
    /// When it was sent, in a pass that keeps time.
    sent: Option<u64>,
}

struct Inspect {
    worker: fairwire_inspect::Worker,
    waits: Waits,
    packets: usize,
}

impl Work for Inspect {
    type Packet = Packet;
    type State = Shard;
    type Output = ();

    fn flow(packet: &Packet) -> u32 {
        packet.hash
    }

    fn process(&mut self, shard: &mut Shard, packet: Packet) -> Option<()> {
        self.worker.inspect(shard, &packet.job);
        self.packets += 1;
        if let Some(sent) = packet.sent {
            self.waits.record(packet.is_small, clock::now() - sent);
        }
        None
    }
}

pub struct Found {
    pub outcome: Outcome,
    /// The flows that were named, and the patterns found in them. A policy should not change these.
    pub names: usize,
    pub matches: usize,
    /// The cache misses of the sender and the workers, where the machine counts them.
    pub misses: [Option<u64>; 2],
}

/// Runs the capture. The workers take the CPUs from the last down, and the sender has the first.
pub fn pass(capture: &Capture, options: Options, wait: Wait, feed: Feed) -> Result<Found, Error> {
    let (jobs, mut tracker) = capture.jobs();
    let (capacity, timed) = match feed {
        Feed::Queued => (2 * jobs.len(), 0),
        Feed::Raw => (OUTSTANDING, 0),
        Feed::Scaled(_) => (2 * OUTSTANDING, jobs.len()),
    };
    let work = |_| Inspect {
        worker: capture.inspector.worker(),
        waits: Waits::new(timed),
        packets: 0,
    };
    let (mut dispatcher, workers) = assemble(
        &Options {
            capacity,
            ..options
        },
        work,
        |_| Shard::default(),
    )?;
    let mut jobs = jobs.into_iter();
    let mut packets = (capture.arrivals.iter().zip(&mut jobs)).map(|(arrival, job)| {
        let packet = Packet {
            job,
            hash: arrival.hash,
            is_small: arrival.is_small,
            sent: None,
        };
        (arrival.time, packet)
    });
    if feed == Feed::Queued {
        let sent = packets.try_for_each(|(_, packet)| dispatcher.try_send(packet));
        sent.map_err(|_| "a packet could not be queued")?;
        dispatcher.flush();
    }
    let settings = Settings {
        wait,
        cpus: cores::allowed()?.into_iter().rev().collect(),
        ..Settings::default()
    };

    let misses = Tally::misses();
    let start = clock::now();
    let mut spreader = Spreader::run(dispatcher, workers, &settings)?;
    let (dropped, end) = cores::on_one(|| {
        let mut dropped = false;
        match feed {
            Feed::Scaled(speed) => dropped = !replay(&mut spreader, packets, speed),
            _ => packets.for_each(|(_, packet)| spreader.send(packet, drop)),
        }
        spreader.settle(drop);
        (dropped, clock::now())
    })?;

    let mut workers = spreader.finish(drop).workers;
    let misses = misses.map(Tally::read);
    if !dropped && workers.iter().map(|w| w.packets).sum::<usize>() != capture.arrivals.len() {
        return Err("the workers did not get exactly the packets that were sent".into());
    }
    let (mut names, mut matches) = (0, 0);
    // A pass that gave up has jobs left, which would keep their flows from being finished.
    drop(jobs);
    for mut flow in tracker.end_all() {
        workers[0].worker.finish(&mut flow);
        names += usize::from(flow.host().is_some());
        matches += flow.matches().len();
    }
    let outcome = Outcome {
        nanos: end - start,
        dropped,
        waits: (workers.into_iter().map(|w| w.waits)).fold(Waits::default(), Waits::join),
    };
    Ok(Found {
        outcome,
        names,
        matches,
        misses,
    })
}

/// Sends each packet at its time. False if too many were outstanding.
fn replay(
    spreader: &mut Spreader<Inspect>,
    packets: impl Iterator<Item = (u64, Packet)>,
    speed: f64,
) -> bool {
    let start = clock::now();
    for (index, (time, mut packet)) in packets.enumerate() {
        let due = start + (time as f64 / speed) as u64;
        if clock::now() < due {
            spreader.flush();
            while clock::now() < due {
                spin_loop();
            }
        }
        packet.sent = Some(clock::now());
        spreader.send(packet, drop);
        if index % CHECK == 0 && spreader.outstanding() > OUTSTANDING {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use fairwire_inspect::Inspector;
    use fairwire_spread::Policy;

    use super::super::capture;
    use super::super::generate::{SHAPES, Spikes, patterns};
    use super::*;

    #[test]
    fn every_policy_finds_the_same_in_a_capture_that_was_saved() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("balanced.pcap");
        capture::write(&SHAPES[2].generate(0.005, 1, Spikes::All), &path).unwrap();
        let options = fairwire_inspect::Options {
            patterns: patterns(),
            ..Default::default()
        };
        let inspector = Inspector::new(options).unwrap();
        let capture = Capture::new(capture::read(&path).unwrap(), inspector).unwrap();

        let found = |policy, workers, feed| {
            let options = Options {
                policy,
                workers,
                ..Options::default()
            };
            let found = pass(&capture, options, Wait::Adaptive, feed).unwrap();
            (found.names, found.matches)
        };
        let serial = found(Policy::DirectHash, 1, Feed::Raw);
        assert_eq!(serial.0, capture.packets.len());
        assert!(serial.1 > 0);
        for policy in Policy::ALL.into_iter().filter(|p| p.keeps_order()) {
            assert_eq!(found(policy, 3, Feed::Raw), serial, "{policy}");
            assert_eq!(found(policy, 3, Feed::Queued), serial, "{policy}");
        }
    }
}

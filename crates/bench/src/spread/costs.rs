//! What the model charges, measured on this machine with the real inspector and the real policies.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use fairwire_inspect::Shard;
use fairwire_metronome::clock;
use fairwire_spread::{Options, Policy, Work, assemble};

use super::capture::{Capture, Job};
use super::trial::OUTSTANDING;
use crate::{Error, cores};

/// The nanoseconds for which the cost of a move is measured.
const MOVING: u64 = 300_000_000;

/// Nanoseconds.
pub struct Costs {
    /// Each job, when all run in order of arrival.
    pub interleaved: Vec<u32>,
    /// Each job, when those outstanding together run bundle by bundle.
    pub bundled: Vec<u32>,
    /// What more a job takes if its bundle was last on another core.
    pub moving: u64,
    /// A cache line's round trip between two cores.
    pub round_trip: u64,
}

impl Costs {
    pub fn measure(capture: &Capture) -> Result<Self, Error> {
        let mut order: Vec<_> = (0..capture.arrivals.len()).collect();
        for window in order.chunks_mut(OUTSTANDING) {
            window.sort_by_key(|&index| bundle(capture, index));
        }
        let (bundled, interleaved) = (timed(capture, &order)?, in_arrival_order(capture)?);
        let (moving, round_trip) = moving(capture, &interleaved)?;
        Ok(Self {
            interleaved,
            bundled,
            moving,
            round_trip,
        })
    }
}

/// The nanoseconds that each job takes on one core.
pub fn in_arrival_order(capture: &Capture) -> Result<Vec<u32>, Error> {
    timed(capture, &(0..capture.arrivals.len()).collect::<Vec<_>>())
}

fn bundle(capture: &Capture, index: usize) -> usize {
    capture.arrivals[index].hash as usize % Options::default().bundles
}

fn timed(capture: &Capture, order: &[usize]) -> Result<Vec<u32>, Error> {
    cores::on_one(|| {
        let (mut worker, mut shard) = (capture.inspector.worker(), Shard::default());
        let [a, b, c] = [(); 3].map(|()| {
            let (jobs, _tracker) = capture.jobs();
            let mut times = vec![0; jobs.len()];
            for &index in order {
                times[index] = time(&mut worker, &mut shard, &jobs[index]);
            }
            times
        });
        // The middle of three times stands, so that an interrupt does not.
        let middle = |i: usize| c[i].clamp(a[i].min(b[i]), a[i].max(b[i]));
        (0..order.len()).map(middle).collect()
    })
}

fn time(worker: &mut fairwire_inspect::Worker, shard: &mut Shard, job: &Job) -> u32 {
    let start = clock::now();
    worker.inspect(shard, job);
    (clock::now() - start) as u32
}

/// Runs the first jobs in order, with each train on the core that did not have its bundle last.
fn moving(capture: &Capture, unmoved: &[u32]) -> Result<(u64, u64), Error> {
    let (jobs, _tracker) = capture.jobs();
    let mut last_core = vec![0; Options::default().bundles];
    let place = |index: usize| {
        let own = bundle(capture, index);
        let moves = index == 0 || own != bundle(capture, index - 1);
        last_core[own] ^= usize::from(moves);
        (last_core[own], moves)
    };
    let places: Vec<_> = (0..jobs.len()).map(place).collect();
    let (next, end) = (AtomicUsize::new(0), clock::now() + MOVING);
    // The cores take turns, so they can pass one shard between them, outside the time taken.
    let shard = Mutex::new(Shard::default());
    let run = |core| {
        let (mut worker, mut extra, mut moves) = (capture.inspector.worker(), 0, 0);
        for index in (0..jobs.len()).filter(|&index| places[index].0 == core) {
            while next.load(Ordering::Acquire) != index {
                if clock::now() > end {
                    return (extra, moves);
                }
            }
            let mut held = shard.lock().unwrap_or_else(PoisonError::into_inner);
            let taken = time(&mut worker, &mut held, &jobs[index]);
            drop(held);
            // No state takes 50 µs to fetch: that is the system taking the core away.
            let nanos = i64::from(taken) - i64::from(unmoved[index]);
            extra += nanos.min(50_000);
            moves += u64::from(places[index].1);
            next.store(index + 1, Ordering::Release);
        }
        (extra, moves)
    };
    let pair = cores::on_two(|| run(0), |_| run(1))?;
    let (extra, moves) = (pair.first.0 + pair.second.0, pair.first.1 + pair.second.1);
    Ok((extra.max(0) as u64 / moves.max(1), pair.core_rtt_ns[1]))
}

struct Nothing;

impl Work for Nothing {
    type Packet = u32;
    type State = ();
    type Output = ();

    fn flow(&hash: &u32) -> u32 {
        hash
    }

    fn process(&mut self, (): &mut (), _: u32) -> Option<()> {
        None
    }
}

/// The nanoseconds a packet that a policy's own code takes, on one core.
pub fn of_policy(capture: &Capture, policy: Policy) -> Result<u64, Error> {
    let options = Options {
        policy,
        capacity: 2 * OUTSTANDING,
        // So short that the backlog is sorted, as it is behind real work.
        turn: *Options::TURN.start(),
        ..Options::default()
    };
    let (mut dispatcher, mut workers) = assemble(&options, |_| Nothing, |_| ())?;
    let mut nanos = 0;
    for window in capture.arrivals.chunks(OUTSTANDING) {
        let sent = window.iter().try_for_each(|a| dispatcher.try_send(a.hash));
        sent.map_err(|_| "a packet could not be queued")?;
        dispatcher.flush();
        let start = clock::now();
        while workers[0].step(clock::now).packets > 0 {}
        nanos += clock::now() - start;
    }
    Ok(nanos / capture.arrivals.len() as u64)
}

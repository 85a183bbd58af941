//! A pass in virtual time, for more workers than the machine has cores.
//!
//! The dispatcher and the workers are the real ones, stepped in the order of their virtual clocks.
//! Only the work is replaced, by its measured [`Costs`].

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fairwire_metronome::clock::nanos;
use fairwire_spread::{Options, Settings, Wait, Work, assemble};

use super::capture::Arrival;
use super::costs::Costs;
use super::trial::{Feed, OUTSTANDING, Outcome, Waits};
use crate::Error;

/// Nanoseconds between the looks of an idle worker that spins.
const SPIN: u64 = 500;

pub struct Model<'a> {
    pub arrivals: &'a [Arrival],
    pub costs: Arc<Costs>,
    /// What the policy's own code takes for each packet.
    pub overhead: u64,
    pub options: Options,
    pub wait: Wait,
}

struct Packet {
    index: usize,
    hash: u32,
    is_small: bool,
    sent: u64,
}

/// Moves a worker's clock on by what each packet costs.
struct Charge {
    worker: usize,
    clock: Arc<AtomicU64>,
    costs: Arc<Costs>,
    overhead: u64,
    last_hash: Option<u32>,
    waits: Waits,
}

impl Work for Charge {
    type Packet = Packet;
    /// The worker that had the bundle last.
    type State = Option<usize>;
    type Output = ();

    fn flow(packet: &Packet) -> u32 {
        packet.hash
    }

    fn process(&mut self, owner: &mut Option<usize>, packet: Packet) -> Option<()> {
        let costs = match self.last_hash.replace(packet.hash) == Some(packet.hash) {
            true => &self.costs.bundled,
            false => &self.costs.interleaved,
        };
        let mut end = self.clock.load(Relaxed) + self.overhead + u64::from(costs[packet.index]);
        if owner.replace(self.worker).is_some_and(|w| w != self.worker) {
            end += self.costs.moving;
        }
        self.clock.store(end, Relaxed);
        self.waits.record(packet.is_small, end - packet.sent);
        None
    }
}

impl Model<'_> {
    pub fn pass(&self, feed: Feed) -> Result<Outcome, Error> {
        let window = match feed {
            Feed::Queued => self.arrivals.len(),
            _ => OUTSTANDING,
        };
        let options = Options {
            capacity: 2 * window,
            ..self.options
        };
        let clock = Arc::<AtomicU64>::default();
        let work = |worker| Charge {
            worker,
            clock: clock.clone(),
            costs: self.costs.clone(),
            overhead: self.overhead,
            last_hash: None,
            waits: Waits::default(),
        };
        let (mut dispatcher, mut workers) = assemble(&options, work, |_| None)?;
        let vacation = match self.wait {
            Wait::Busy => SPIN,
            _ => nanos(Settings::DEFAULT_LATENCY),
        };
        // A visit fetches a line from another core. At a shared desk, one does so at a time.
        let visit = self.costs.round_trip / 2;
        let (mut desk_free, mut outcome) = (0, Outcome::default());
        let mut due = vec![0; workers.len()];
        let mut arrivals = self.arrivals.iter().enumerate().peekable();

        while arrivals.peek().is_some() || dispatcher.outstanding() > 0 {
            let earliest = due.iter().copied().zip(0..).min();
            let (now, worker) = earliest.expect("there is a worker");
            let mut room = window - dispatcher.outstanding();
            while let Some(&(index, arrival)) = arrivals.peek() {
                let sent = match feed {
                    Feed::Scaled(speed) => (arrival.time as f64 / speed) as u64,
                    _ if room == 0 => break,
                    _ => now,
                };
                if sent > now {
                    break;
                }
                let packet = Packet {
                    index,
                    hash: arrival.hash,
                    is_small: arrival.is_small,
                    sent,
                };
                if room == 0 || dispatcher.try_send(packet).is_err() {
                    outcome.dropped = true;
                    return Ok(outcome);
                }
                room -= 1;
                arrivals.next();
            }
            dispatcher.flush();

            let start = now.max(desk_free) + visit;
            clock.store(start, Relaxed);
            if workers[worker].step(|| clock.load(Relaxed)).packets == 0 {
                due[worker] = now + vacation;
                continue;
            }
            due[worker] = clock.load(Relaxed);
            outcome.nanos = outcome.nanos.max(due[worker]);
            if options.policy.shares_a_queue() {
                desk_free = start;
            }
        }
        let waits = (workers.iter_mut()).map(|worker| std::mem::take(&mut worker.work().waits));
        outcome.waits = waits.fold(Waits::default(), Waits::join);
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use fairwire_spread::Policy;

    use super::super::trial::highest_speed;
    use super::*;

    const PACKETS: usize = 40_000;
    const COST: u32 = 2_000;
    /// The time that one worker needs for them all, and the length of the capture.
    const SERIAL: f64 = PACKETS as f64 * COST as f64;

    fn arrivals(hash: impl Fn(u32) -> u32) -> Vec<Arrival> {
        let arrival = |index| Arrival {
            time: u64::from(index * COST),
            hash: hash(index),
            connection: 0,
            is_small: true,
        };
        (0..PACKETS as u32).map(arrival).collect()
    }

    fn model(arrivals: &[Arrival], policy: Policy, workers: usize) -> Model<'_> {
        let costs = Costs {
            interleaved: vec![COST; PACKETS],
            bundled: vec![COST; PACKETS],
            moving: 0,
            round_trip: 0,
        };
        Model {
            arrivals,
            costs: Arc::new(costs),
            overhead: 0,
            options: Options {
                policy,
                workers,
                ..Options::default()
            },
            wait: Wait::Busy,
        }
    }

    fn speedup(arrivals: &[Arrival], policy: Policy) -> f64 {
        SERIAL / model(arrivals, policy, 8).pass(Feed::Raw).unwrap().nanos as f64
    }

    #[test]
    fn many_flows_scale_and_one_does_not() {
        for policy in Policy::ALL {
            let many = speedup(&arrivals(|index| index), policy);
            assert!((7.8..=8.0).contains(&many), "{policy}: {many}");
            let one = speedup(&arrivals(|_| 5), policy);
            assert!((0.99..=1.0).contains(&one), "{policy}: {one}");
        }
    }

    #[test]
    fn only_direct_hash_suffers_when_all_flows_hash_to_one_worker() {
        for policy in Policy::ALL {
            let found = speedup(&arrivals(|index| index * 8), policy);
            assert_eq!(found < 7.0, policy == Policy::DirectHash, "{found}");
        }
    }

    #[test]
    fn the_scaled_speed_is_that_at_which_the_backlog_just_fits() {
        let arrivals = arrivals(|index| index);
        let model = model(&arrivals, Policy::DirectHash, 1);
        let found = highest_speed(2.0, |feed| model.pass(feed)).unwrap();
        let exact = PACKETS as f64 / (PACKETS - OUTSTANDING) as f64;
        assert!((exact - 0.04..=exact).contains(&found.unwrap()));
    }
}

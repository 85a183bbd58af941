//! A queue and its threads in virtual time, steered by the real controller.

use std::collections::VecDeque;
use std::time::Duration;

use fairwire_metronome::control::{Controller, Overshoot, Plan, Ring, Turn};
use fairwire_metronome::{Polled, Settings, Wait, clock::nanos};
use fastrand::Rng;

pub const US: u64 = 1_000;
pub const MS: u64 = 1_000_000;

pub struct World {
    pub settings: Settings,
    pub threads: usize,
    pub ring: Ring,
    /// The time to serve one packet: 1/μ.
    pub service: u64,
    /// A wake-up comes this late on average, give or take a half.
    pub lateness: u64,
    pub seed: u64,
}

#[derive(Default)]
pub struct Outcome {
    pub vacations: Vec<u64>,
    pub busy: Vec<u64>,
    /// The load estimate after each turn.
    pub loads: Vec<f64>,
    /// How long each packet waited for its service to begin.
    pub delays: Vec<u64>,
    pub lost: usize,
    /// Sleeps and blocks, each of which costs CPU.
    pub wakes: usize,
    /// Turns won by a thread that had lost its last race.
    pub backup_wins: usize,
}

impl World {
    pub fn new(wait: Wait, latency: u64, threads: usize) -> Self {
        let latency = Duration::from_nanos(latency);
        Self {
            settings: Settings {
                wait,
                latency,
                ..Settings::default()
            },
            threads,
            ring: Ring {
                wakes: true,
                ..Ring::default()
            },
            service: 20,
            lateness: 6 * US,
            seed: 1,
        }
    }

    /// Runs until `end`, with packets arriving at the given times.
    pub fn run(&self, arrivals: impl Iterator<Item = u64>, end: u64) -> Outcome {
        let mut rng = Rng::with_seed(self.seed);
        let mut arrivals = arrivals.peekable();
        let mut controller = Controller::new(&self.settings, self.threads, self.ring);
        let mut overshoot = Overshoot::default();
        let (mut outcome, mut waiting) = (Outcome::default(), VecDeque::new());
        let first = nanos(self.settings.latency) * self.threads as u64;
        let mut threads: Vec<_> = (0..self.threads)
            .map(|_| (rng.u64(..first), false))
            .collect();
        let (mut free_at, mut woken) = (0, false);
        loop {
            let (wake, is_backup) = threads.iter_mut().min().unwrap();
            let start = *wake;
            let late = rng.u64(self.lateness / 2..=self.lateness * 3 / 2);
            if start >= end {
                return outcome;
            }
            if start < free_at {
                (*wake, *is_backup) = (start + nanos(self.settings.long_timeout) + late, true);
                outcome.wakes += 1;
                continue;
            }
            outcome.backup_wins += usize::from(std::mem::take(is_backup));
            let (mut now, mut packets) = (start, 0);
            while now < end {
                while let Some(at) = arrivals.next_if(|&at| at <= now) {
                    if self.ring.capacity.is_some_and(|room| waiting.len() >= room) {
                        outcome.lost += 1;
                    } else {
                        waiting.push_back(at);
                    }
                }
                let Some(at) = waiting.pop_front() else { break };
                outcome.delays.push(now - at);
                (now, packets) = (now + self.service, packets + 1);
            }
            free_at = now;
            outcome.vacations.extend(controller.vacation(start));
            outcome.busy.push(now - start);
            let polled = Polled {
                packets,
                more: false,
            };
            let plan = controller.plan(&Turn {
                start,
                end: now,
                polled,
                deadline: None,
                woken,
            });
            outcome.loads.push(controller.load());
            woken = matches!(plan, Plan::Block { .. });
            let (back, slept) = match plan {
                Plan::Poll => (now + 1, false),
                Plan::Block { .. } => (arrivals.peek().map_or(end, |at| at + late), true),
                Plan::Sleep(due) if self.settings.wait == Wait::Metronome => (due + late, true),
                Plan::Sleep(due) => overshoot.alarm(now, due).map_or((due, false), |alarm| {
                    overshoot.record(alarm, alarm + late);
                    (alarm + late, true)
                }),
            };
            *wake = back;
            outcome.wakes += usize::from(slept);
        }
    }
}

/// Arrivals `gap` apart.
pub fn steady(gap: u64) -> impl Iterator<Item = u64> {
    (1..).map(move |n| n * gap)
}

/// Poisson arrivals, `gap` apart on average.
pub fn poisson(gap: u64) -> impl Iterator<Item = u64> {
    let (mut rng, mut now) = (Rng::with_seed(gap), 0.0);
    std::iter::repeat_with(move || {
        now -= gap as f64 * (1.0 - rng.f64()).ln();
        now as u64
    })
}

pub fn mean(samples: &[u64]) -> f64 {
    samples.iter().sum::<u64>() as f64 / samples.len() as f64
}

#[track_caller]
pub fn assert_near(measured: f64, expected: f64, share: f64) {
    let near = (measured - expected).abs() <= share * expected;
    assert!(near, "{measured} is not within {share} of {expected}");
}

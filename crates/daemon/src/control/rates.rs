//! What each class sent and each thread did in the last second or so.

use std::time::{Duration, Instant};

use fairwire_config::Direction;
use fairwire_sched::ClassId;
use rustix::time::{ClockId, clock_gettime};

use super::Thread;
use crate::lane::Lineage;
use crate::live::Shaper;

/// Every second update, as they come twice a second.
const SHORTEST: Duration = Duration::from_millis(900);

pub(super) struct Rates {
    since: Instant,
    /// By direction and class: the bytes of its own entry then, and its bits a second before.
    bytes: [Vec<u64>; 2],
    rates: [Vec<f32>; 2],
    /// How long each of the threads had been busy with its queues then.
    busy: Vec<Duration>,
    pub threads: Vec<Thread>,
}

impl Rates {
    pub fn new(shaper: &Shaper) -> Self {
        let bytes = Direction::BOTH.map(|way| Vec::from_iter(bytes(shaper, way)));
        let thread = |(index, cpu): (usize, Duration)| Thread {
            name: match index < shaper.threads() {
                true => format!("metronome-{index}"),
                false => "(others)".into(),
            },
            cpu_seconds: cpu.as_secs_f64(),
            cpu: 0.0,
            load: (index < shaper.threads()).then_some(0.0),
        };
        Self {
            since: Instant::now(),
            rates: bytes.each_ref().map(|bytes| vec![0.0; bytes.len()]),
            bytes,
            busy: busy_times(shaper),
            threads: (0..).zip(cpu_times(shaper)).map(thread).collect(),
        }
    }

    /// A leaf's bits a second.
    pub fn get(&self, direction: Direction, class: ClassId) -> f32 {
        self.rates[direction as usize][class.index()]
    }

    pub fn update(&mut self, shaper: &Shaper) {
        let elapsed = self.since.elapsed();
        if elapsed < SHORTEST {
            return;
        }
        self.since += elapsed;
        let (per_byte, seconds) = (8.0 / elapsed.as_secs_f32(), elapsed.as_secs_f64());
        for way in Direction::BOTH {
            let classes = (self.bytes[way as usize].iter_mut()).zip(&mut self.rates[way as usize]);
            for ((before, rate), now) in classes.zip(bytes(shaper, way)) {
                *rate = now.wrapping_sub(std::mem::replace(before, now)) as f32 * per_byte;
            }
        }

        for (thread, cpu) in self.threads.iter_mut().zip(cpu_times(shaper)) {
            let cpu = cpu.as_secs_f64().max(thread.cpu_seconds);
            thread.cpu = (cpu - std::mem::replace(&mut thread.cpu_seconds, cpu)) / seconds;
        }
        let before = std::mem::replace(&mut self.busy, busy_times(shaper));
        for ((thread, before), &now) in self.threads.iter_mut().zip(before).zip(&self.busy) {
            thread.load = Some((now - before).div_duration_f64(elapsed).min(1.0));
        }
    }

    /// Goes on with the classes that `shaper` has after a reload.
    pub fn follow(&mut self, lineage: &Lineage, shaper: &Shaper) {
        let [was_leaf, is_leaf] =
            [lineage.old, lineage.new].map(|config| config.policy(Direction::Down).are_leaves());
        for way in Direction::BOTH {
            let mut bytes = Vec::from_iter(bytes(shaper, way));
            let mut rates = vec![0.0; bytes.len()];
            for (old, new) in lineage
                .survivors()
                .map(|(old, new)| (old.index(), new.index()))
            {
                if was_leaf[old] && is_leaf[new] {
                    bytes[new] = self.bytes[way as usize][old];
                    rates[new] = self.rates[way as usize][old];
                }
            }
            (self.bytes[way as usize], self.rates[way as usize]) = (bytes, rates);
        }
    }
}

fn bytes(shaper: &Shaper, direction: Direction) -> impl Iterator<Item = u64> {
    let ledger = shaper.ledger(direction);
    (0..ledger.link().0).map(|class| ledger.bytes(ClassId(class)))
}

/// Each forwarding thread's, and then that of all the others together.
fn cpu_times(shaper: &Shaper) -> Vec<Duration> {
    let mut times = shaper.cpu_times();
    let process = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    times.push(process.saturating_sub(times.iter().sum()));
    times
}

/// For each forwarding thread, how long its relays have been served, whoever did that.
fn busy_times(shaper: &Shaper) -> Vec<Duration> {
    let mut times = vec![Duration::ZERO; shaper.threads()];
    for (index, relay) in shaper.relays().iter().enumerate() {
        times[index % shaper.threads()] += relay.busy;
    }
    times
}

//! CPU-bound threads that share the runner's CPUs, at the same priority.

use std::hint::black_box;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use fairwire_metronome::pin;

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    work: AtomicU64,
}

pub struct Neighbours {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
    /// Work a second, with the CPUs to themselves.
    alone: f64,
}

impl Neighbours {
    /// Starts one on each of `cpus`, and times them alone for `duration`.
    pub fn start(cpus: &[usize], duration: Duration) -> io::Result<Self> {
        let shared = Arc::new(Shared::default());
        let (report, pinned) = mpsc::channel();
        let spawn = |&cpu: &usize| {
            let (shared, report) = (shared.clone(), report.clone());
            thread::spawn(move || {
                let _ = report.send(pin(&[cpu]));
                let mut rng = fastrand::Rng::with_seed(0);
                while !shared.stop.load(Relaxed) {
                    (0..20_000).for_each(|_| _ = black_box(rng.u64(..)));
                    shared.work.fetch_add(1, Relaxed);
                }
            })
        };
        let threads = cpus.iter().map(spawn).collect();
        let mut neighbours = Self {
            shared,
            threads,
            alone: 1.0,
        };
        pinned.iter().take(cpus.len()).collect::<io::Result<()>>()?;
        let (before, start) = (neighbours.work(), Instant::now());
        thread::sleep(duration);
        neighbours.alone = neighbours.speed(before, start.elapsed());
        Ok(neighbours)
    }

    /// How much they have done so far.
    pub fn work(&self) -> u64 {
        self.shared.work.load(Relaxed)
    }

    /// Their speed since their work stood at `before`, as a part of their speed alone.
    pub fn speed(&self, before: u64, elapsed: Duration) -> f64 {
        (self.work() - before) as f64 / elapsed.as_secs_f64() / self.alone
    }
}

impl Drop for Neighbours {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

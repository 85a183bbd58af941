//! Starts and stops the threads.

use std::panic::resume_unwind;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::placement::{Machine, pin};
use crate::station::Station;
use crate::worker::Crew;
use crate::{Error, Queue, Settings, Stats, sys};

/// Threads that serve a set of queues until they are stopped or dropped.
pub struct Runner<Q> {
    crew: Arc<Crew<Q>>,
    threads: Threads<Q>,
}

/// Stops the threads and waits for them when it is dropped.
struct Threads<Q> {
    stop: StopOnDrop<Q>,
    handles: Vec<JoinHandle<()>>,
}

/// Each thread holds one too, so that a panic in one stops them all.
struct StopOnDrop<Q>(Arc<Crew<Q>>);

impl<Q: Queue + 'static> Runner<Q> {
    /// Starts serving `queues`. The threads inherit the caller's namespaces and signal mask.
    pub fn start(queues: Vec<Q>, settings: &Settings) -> Result<Self, Error> {
        settings.validate()?;
        if queues.is_empty() {
            return Err(Error::NoQueues);
        }
        let places = Machine::probe(settings.node)?.place(settings, queues.len())?;
        let stations = (queues.into_iter())
            .map(|queue| Station::new(queue, settings, places.len()))
            .collect::<Result<_, _>>()?;
        let crew = Arc::new(Crew::new(stations, settings, places.len())?);
        let mut threads = Threads {
            stop: StopOnDrop(crew.clone()),
            handles: Vec::new(),
        };
        let (report, pinned) = mpsc::channel();
        for (index, cpus) in places.into_iter().enumerate() {
            let (crew, report) = (StopOnDrop(crew.clone()), report.clone());
            let builder = thread::Builder::new().name(format!("metronome-{index}"));
            threads.handles.push(builder.spawn(move || {
                if report.send(pin(&cpus)).is_ok() {
                    crew.0.work(index);
                }
            })?);
        }
        pinned
            .iter()
            .take(threads.handles.len())
            .collect::<Result<(), _>>()?;
        Ok(Self { crew, threads })
    }

    /// The counters of each queue, in the order that they were given.
    pub fn stats(&self) -> Vec<Stats> {
        self.crew.stations.iter().map(Station::stats).collect()
    }

    /// How many threads there are.
    pub fn threads(&self) -> usize {
        self.threads.handles.len()
    }

    /// The CPU that all the threads have used, in the kernel and out of it.
    pub fn cpu_time(&self) -> Duration {
        self.cpu_times().sum()
    }

    /// The same for each thread. One that has ended has none.
    pub fn cpu_times(&self) -> impl Iterator<Item = Duration> {
        let handles = self.threads.handles.iter();
        handles.map(|thread| sys::cpu_time(thread).unwrap_or_default())
    }

    /// False once a queue has panicked, which stops every thread.
    pub fn is_running(&self) -> bool {
        !self.crew.is_stopped()
    }

    /// Wakes the threads, waits for their turns to end, and hands back the queues.
    ///
    /// # Panics
    /// If a queue panicked, with its panic.
    pub fn stop(self) -> Vec<Q> {
        let Self { crew, mut threads } = self;
        if let Err(panic) = threads.join() {
            resume_unwind(panic);
        }
        drop(threads);
        let crew = Arc::into_inner(crew).expect("every thread has ended");
        crew.stations.into_iter().map(Station::into_queue).collect()
    }
}

impl<Q> Threads<Q> {
    fn join(&mut self) -> thread::Result<()> {
        self.stop.0.stop();
        let ends: Vec<_> = self.handles.drain(..).map(JoinHandle::join).collect();
        ends.into_iter().collect()
    }
}

impl<Q> Drop for Threads<Q> {
    fn drop(&mut self) {
        // The panic hook has already reported a thread's panic.
        let _ = self.join();
    }
}

impl<Q> Drop for StopOnDrop<Q> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

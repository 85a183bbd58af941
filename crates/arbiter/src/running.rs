//! An arbiter in a thread of its own.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use fairwire_metronome::{Runner, Settings, Wait, clock};
use fairwire_sched::Nanos;

use crate::roster::Polling;
use crate::watch::{Desk, Sentry, Watch};
use crate::{Arbiter, Clients, Error, SPIN, Sink};

/// An arbiter whose thread is running. Dropping it is [`stop`](Self::stop).
pub struct Running<S: Sink + Send + 'static> {
    // The fields are dropped in this order.
    runner: Runner<Sentry<S>>,
    closer: Closer<S>,
    clients: Clients,
}

/// Closes the arbiter when dropped. The clients share it, so it would otherwise outlive its thread.
struct Closer<S: Sink>(Arc<Watch<S>>);

impl Arbiter {
    /// Starts a thread that scans, and that waits as `settings` say, on the monotonic clock.
    ///
    /// By default it spins while requests keep coming and for 20 µs after. Then it blocks, and
    /// clients scan for themselves. While the link has a backlog it sleeps between departures, and
    /// is back within [`Settings::latency`] of each. With [`Wait::Busy`] it always spins.
    pub fn spawn<S>(self, sink: S, settings: &Settings) -> Result<Running<S>, Error>
    where
        S: Sink + Send + 'static,
    {
        let spin = match settings.wait {
            Wait::Busy => u64::MAX,
            _ => SPIN,
        };
        let sentry =
            Watch::post(self, sink, spin, clock::now).map_err(fairwire_metronome::Error::from)?;
        let (closer, clients) = (Closer(sentry.watch.clone()), sentry.clients.clone());
        Ok(Running {
            runner: Runner::start(vec![sentry], settings)?,
            closer,
            clients,
        })
    }
}

impl<S: Sink + Send + 'static> Running<S> {
    /// The way for clients to join.
    pub fn clients(&self) -> Clients {
        self.clients.clone()
    }

    /// The CPU that the arbiter's thread has used.
    pub fn cpu_time(&self) -> Duration {
        self.runner.cpu_time()
    }

    /// Stops at once, [closes](Arbiter::close) the arbiter, and returns the sink.
    ///
    /// # Panics
    /// If the sink has panicked. The arbiter closed then, and handed nothing back.
    pub fn stop(self) -> S {
        self.finish(Duration::ZERO)
    }

    /// Lets what has been sent leave at the link's rate, for `timeout` at most, then
    /// [`stop`](Self::stop)s.
    pub fn finish(self, timeout: Duration) -> S {
        const RETRY: u64 = 50_000;
        self.runner.stop();
        let mut desk = self
            .closer
            .take()
            .expect("the sink panicked in a client's thread");
        let deadline = clock::now().saturating_add(clock::nanos(timeout));
        let mut now = clock::now();
        while now < deadline {
            let scan = (desk.arbiter).scan_and(Polling::Stop, Nanos(now), &mut desk.sink);
            let Some(Nanos(due)) = desk.due(now) else {
                break;
            };
            let is_stuck = due <= now && scan.released == 0;
            clock::sleep_until(if is_stuck { now + RETRY } else { due }.min(deadline));
            now = clock::now();
        }
        desk.arbiter.close(&mut desk.sink);
        desk.sink
    }
}

impl<S: Sink> Closer<S> {
    fn take(&self) -> Option<Desk<S>> {
        loop {
            match self.0.desk.try_lock() {
                Some(mut desk) => return desk.take(),
                None => thread::yield_now(),
            }
        }
    }
}

impl<S: Sink> Drop for Closer<S> {
    fn drop(&mut self) {
        // The panic may be the sink's, and a second one would abort the process.
        if let Some(mut desk) = self.take()
            && !thread::panicking()
        {
            desk.arbiter.close(&mut desk.sink);
        }
    }
}

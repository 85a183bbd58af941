//! Work at an outlet that another thread wants done.
//!
//! A thread that took the outlet's lock itself would stop the lane whenever it lost its CPU. So the
//! forwarding threads do the work, one short step after each scan, and the caller only waits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use fairwire_metronome::{Runner, clock};
use fairwire_sched::Nanos;

use super::Error;
use super::relay::{Relay, Way};
use crate::lane::Outlet;

/// An errand that takes this many waits of this length has met a hang.
const WAITS: u64 = 50;
const WAIT: Duration = Duration::from_millis(100);

/// Takes one step, and says whether it was the last.
type Step = Box<dyn FnMut(&mut Outlet) -> bool + Send>;

/// Where a lane's one errand waits.
#[derive(Default)]
pub(super) struct Tray {
    is_full: AtomicBool,
    errand: Mutex<Option<Step>>,
}

impl Tray {
    /// Takes a step of the errand, if there is one. True if there may be more to take.
    #[inline]
    pub fn serve(&self, outlet: &mut Outlet) -> bool {
        if !self.is_full.load(Relaxed) {
            return false;
        }
        let Ok(mut errand) = self.errand.try_lock() else {
            return true;
        };
        errand.take_if(|step| step(outlet));
        self.is_full.store(errand.is_some(), Relaxed);
        errand.is_some()
    }
}

impl Way {
    /// Has `step` called with the outlet until it returns true, and then gives back `state`.
    /// It outwaits a hang, which may pass, and fails only if `runner` has stopped.
    pub fn run<T: Send + 'static>(
        &self,
        runner: &Runner<Relay>,
        mut state: T,
        step: fn(&mut T, &mut Outlet) -> bool,
    ) -> Result<T, Error> {
        if self.bells.is_empty() {
            // No relay serves this direction, so there is none to hold up.
            let mut outlet = self.lock();
            while !step(&mut state, &mut outlet) {
                outlet.scan(Nanos(clock::now()), 0);
            }
            return Ok(state);
        }

        let (finish, finished) = mpsc::sync_channel(1);
        let mut state = Some(state);
        let errand = move |outlet: &mut Outlet| {
            let done = state.take_if(|state| step(state, outlet));
            done.map(|state| finish.send(state)).is_some()
        };
        let tray = &self.tray;
        *tray.errand.lock().unwrap_or_else(PoisonError::into_inner) = Some(Box::new(errand));
        tray.is_full.store(true, Relaxed);
        self.ring();
        for waits in 1.. {
            match finished.recv_timeout(WAIT) {
                Ok(state) => return Ok(state),
                Err(RecvTimeoutError::Timeout) if runner.is_running() => {}
                Err(_) => break,
            }
            if waits == WAITS {
                tracing::warn!("the threads that forward {} do not answer", self.direction);
            }
        }
        Err(Error::Panicked)
    }
}

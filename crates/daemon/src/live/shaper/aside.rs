//! Keeps long work off the CPUs that forward.
//!
//! The kernel often wakes a thread on the CPU of the one that woke it, and takes milliseconds to
//! move it. A forwarding thread would wait out each of its time slices meanwhile.

use std::thread::sleep;
use std::time::Duration;

use fairwire_metronome::{allowed_cpus, pin};

use super::Shaper;
use super::deference::Deference;

/// How long to wait for the relays to say where they are.
const WAITS: usize = 20;
const WAIT: Duration = Duration::from_micros(100);

/// Gives the calling thread its CPUs and its policy back when it is dropped.
#[must_use]
pub(crate) struct Aside {
    allowed: Vec<usize>,
    _deference: Option<Deference>,
}

impl Shaper {
    /// Moves the calling thread off the relays' CPUs, the busiest first, while it has others.
    /// A thread that it starts meanwhile would stay off them, and might be left deferring to all others.
    pub(crate) fn step_aside(&self) -> Aside {
        let allowed = allowed_cpus().unwrap_or_default();
        let calls = Vec::from_iter(self.bells.iter().map(|bell| (bell, bell.ring())));
        let is_awaited = |_: &usize| !calls.iter().all(|(bell, ring)| bell.was_heard(*ring));
        (0..WAITS).take_while(is_awaited).for_each(|_| sleep(WAIT));

        let mut relays = Vec::from_iter(self.relays().into_iter().zip(&self.bells));
        relays.sort_by(|(a, _), (b, _)| b.load.total_cmp(&a.load));
        let mut cpus = allowed.clone();
        for (_, bell) in relays {
            if cpus.len() > 1 {
                let taken = bell.cpu();
                cpus.retain(|&cpu| cpu != taken);
            }
        }
        // Where that is refused, the work only disturbs forwarding more.
        let _ = pin(&cpus);
        let defer = || Deference::begin(self.leaves.len());
        let has_moved = cpus.len() < allowed.len();
        Aside {
            allowed,
            _deference: has_moved.then(defer).flatten(),
        }
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        let _ = pin(&self.allowed);
    }
}

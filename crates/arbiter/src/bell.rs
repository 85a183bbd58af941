//! How a sender waits for the arbiter, and how the arbiter wakes it.

use std::sync::Arc;
use std::time::Duration;

use fairwire_mailbox::{Alarm, Knocker, Parked, ReadLimit, Wire};
use fairwire_metronome::{clock, control::Patience};

use crate::{READ_INTERVAL, SPIN};

/// A scan of thousands of requests lasts longer than [`SPIN`], and waking its sender would cost both
/// sides a system call each time. So each packet earns this many nanoseconds more.
const SPIN_BY_PACKET: u64 = 50;

/// Both sides, for two threads.
pub(crate) fn pair() -> (Bell, Sleeper) {
    let (parked, alarm) = (Parked::new(false), Arc::new(Alarm::default()));
    let bell = Bell::new(parked.clone(), Pull::Thread(alarm.clone()));
    (bell, Sleeper::new(parked, Bed::Thread(alarm)))
}

/// How a bell reaches its sleeper.
pub(crate) enum Pull {
    Thread(Arc<Alarm>),
    Process(Knocker),
}

/// Wakes a [`Sleeper`], also when it is dropped.
pub(crate) struct Bell {
    parked: Parked,
    pull: Pull,
}

impl Bell {
    pub fn new(parked: Parked, pull: Pull) -> Self {
        Self { parked, pull }
    }

    /// Call it after writing what the sleeper waits for.
    #[inline]
    pub fn ring_if_parked(&self) {
        if self.parked.must_call() {
            self.ring();
        }
    }

    #[cold]
    fn ring(&self) {
        match &self.pull {
            Pull::Thread(alarm) => alarm.raise(),
            Pull::Process(knocker) => knocker.raise(),
        }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        self.ring();
    }
}

/// What a sleeper blocks on.
pub(crate) enum Bed {
    Thread(Arc<Alarm>),
    Process(Arc<Wire>),
}

/// The side that waits.
pub(crate) struct Sleeper {
    flag: Parked,
    bed: Bed,
    limit: ReadLimit,
    parked: bool,
    patience: Patience,
}

impl Sleeper {
    pub fn new(flag: Parked, bed: Bed) -> Self {
        Self {
            flag,
            bed,
            limit: ReadLimit::new(READ_INTERVAL),
            parked: false,
            patience: Patience::new(SPIN, SPIN_BY_PACKET),
        }
    }

    /// Waits until `is_ready` or the time is up. It spins briefly before it blocks, unless the last
    /// wait shows that spinning is in vain. `progress` counts the caller's packets. False if the
    /// arbiter's process has gone.
    pub fn wait(
        &mut self,
        timeout: Duration,
        progress: usize,
        mut is_ready: impl FnMut() -> bool,
    ) -> bool {
        let spin = self.patience.begin(progress);
        let start = self.limit.wait(clock::now);
        let deadline = start.saturating_add(clock::nanos(timeout));
        let mut now = start;
        while now < deadline && !is_ready() {
            let left = Duration::from_nanos(deadline - now);
            match &self.bed {
                Bed::Thread(alarm) if self.parked => alarm.wait(Some(left)),
                Bed::Process(wire) if self.parked && !wire.wait(left) => return false,
                _ if now - start >= spin => self.park(),
                _ => {}
            }
            now = self.limit.wait(clock::now);
        }
        self.patience.end(now - start);
        if self.parked && now - start < spin {
            self.parked = false;
            self.flag.set(false);
        }
        true
    }

    /// From now on, the arbiter rings for whatever cannot be read yet.
    pub fn park(&mut self) {
        if !std::mem::replace(&mut self.parked, true) {
            self.flag.set(true);
            self.flag.fences().settle();
        }
    }
}

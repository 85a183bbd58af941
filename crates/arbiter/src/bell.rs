//! How a sender waits for the arbiter, and how the arbiter wakes it.

use std::sync::Arc;
use std::time::Duration;

use fairwire_mailbox::{Alarm, Parked, ReadLimit, Wire};
use fairwire_metronome::clock;

use crate::{READ_INTERVAL, SPIN};

/// A scan of thousands of requests lasts longer than [`SPIN`], and waking its sender would cost both
/// sides a system call each time. So each packet earns a little more spinning, up to a limit. Both
/// are in nanoseconds.
const EARNED_BY_PACKET: u64 = 50;
const MOST_EARNED: u64 = 200_000;

#[derive(Clone)]
enum Signal {
    Thread(Arc<Alarm>),
    Process(Arc<Wire>),
}

/// Wakes a [`Sleeper`].
#[derive(Clone)]
pub(crate) struct Bell {
    parked: Parked,
    signal: Signal,
}

impl Bell {
    pub fn of_thread() -> Self {
        Self {
            parked: Parked::new(false),
            signal: Signal::Thread(Arc::default()),
        }
    }

    pub fn of_process(parked: Parked, wire: Arc<Wire>) -> Self {
        Self {
            parked,
            signal: Signal::Process(wire),
        }
    }

    /// Call it after writing what the sleeper waits for.
    #[inline]
    pub fn ring_if_parked(&self) {
        if self.parked.must_call() {
            self.ring();
        }
    }

    /// Tells the sleeper that nothing more will come.
    pub fn ring_off(&self) {
        match &self.signal {
            Signal::Thread(alarm) => alarm.raise(),
            Signal::Process(wire) => wire.cut(),
        }
    }

    #[cold]
    fn ring(&self) {
        match &self.signal {
            Signal::Thread(alarm) => alarm.raise(),
            Signal::Process(wire) => _ = wire.raise(),
        }
    }
}

/// The side that waits.
pub(crate) struct Sleeper {
    bell: Bell,
    limit: ReadLimit,
    parked: bool,
    /// The count of packets at the last wait, and what is left of what they have earned.
    progress: usize,
    earned: u64,
}

impl Sleeper {
    pub fn new(bell: Bell) -> Self {
        Self {
            bell,
            limit: ReadLimit::new(READ_INTERVAL),
            parked: false,
            progress: 0,
            earned: 0,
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
        let packets = progress.wrapping_sub(std::mem::replace(&mut self.progress, progress));
        let earned = (packets as u64).saturating_mul(EARNED_BY_PACKET);
        self.earned = self.earned.saturating_add(earned).min(MOST_EARNED);
        let spin = SPIN + self.earned;
        let start = self.limit.wait(clock::now);
        let deadline = start.saturating_add(clock::nanos(timeout));
        let mut now = start;
        while now < deadline && !is_ready() {
            let left = Duration::from_nanos(deadline - now);
            match &self.bell.signal {
                Signal::Thread(alarm) if self.parked => alarm.wait(Some(left)),
                Signal::Process(wire) if self.parked && !wire.wait(left) => return false,
                _ if now - start >= spin => self.park(),
                _ => {}
            }
            now = self.limit.wait(clock::now);
        }
        self.earned = self.earned.saturating_sub(now - start);
        if self.parked && now - start < spin {
            self.parked = false;
            self.bell.parked.set(false);
        }
        true
    }

    /// From now on, the arbiter rings for whatever cannot be read yet.
    pub fn park(&mut self) {
        if !std::mem::replace(&mut self.parked, true) {
            self.bell.parked.set(true);
            self.bell.parked.fences().settle();
        }
    }
}

//! A lane in virtual time: the clock jumps from one arrival or departure to the next.

use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_config::{Direction, Policy};
use fairwire_packet::FlowHasher;
use fairwire_sched::Nanos;

use crate::lane::{self, Error, Handover, Inspection, Intake, Lineage, Outlet, Watcher};

/// Any fixed seed gives every run the same flow queues, and so the same result.
const SEED: u64 = 0;
/// How many frames one scan releases.
const BURST: usize = 256;

/// A lane whose link never refuses a frame and whose arbiter is never late.
pub struct Simulation<W> {
    intake: Intake,
    outlet: Outlet,
    frames: Vec<Frame>,
    now: Nanos,
    watcher: W,
}

impl<W: Watcher> Simulation<W> {
    /// An idle link at time zero. `watcher` sees every frame leave or be dropped.
    pub fn new(policy: &Policy, watcher: W) -> Result<Self, Error> {
        let pool = Pool::new(lane::capacity(policy.tree.limits, 1))?;
        let outlet = Outlet::new(policy, &pool, FlowHasher::new(SEED))?;
        Ok(Self {
            intake: outlet.intake()?,
            outlet,
            frames: Vec::new(),
            now: Nanos(0),
            watcher,
        })
    }

    /// The buffers for frames to [`offer`](Self::offer).
    pub fn cache(&mut self) -> &mut Cache {
        self.intake.cache()
    }

    /// Runs until `at`, when `frame` arrives. Time never goes back.
    pub fn offer(&mut self, at: Nanos, frame: Frame) {
        self.run_until(at);
        self.frames.push(frame);
        self.intake.accept(self.now, &mut self.frames);
        self.scan();
    }

    /// Releases every frame that starts to leave by `end`, each at its own time.
    pub fn run_until(&mut self, end: Nanos) {
        while self.step(end) {}
        self.now = self.now.max(end);
    }

    /// Moves to the next time at which a frame may leave. False if there is none by `end`.
    #[inline]
    pub fn step(&mut self, end: Nanos) -> bool {
        let Some(next) = self.outlet.next_departure().filter(|&next| next <= end) else {
            return false;
        };
        self.now = self.now.max(next);
        self.scan();
        true
    }

    /// Runs until the queues are empty.
    pub fn drain(&mut self) {
        while self.step(Nanos(u64::MAX)) {}
    }

    fn scan(&mut self) {
        (self.outlet).scan_watched(self.now, &mut self.intake, BURST, &mut self.watcher);
        self.outlet.take(&mut self.frames);
        for frame in self.frames.drain(..) {
            self.intake.cache().free(frame);
        }
    }

    /// Changes the configuration now, as a running daemon does. The lane goes `direction`.
    pub fn reload(&mut self, lineage: &Lineage, direction: Direction) -> Result<(), Error> {
        let (outlet, policy) = (&self.outlet, lineage.new.policy(direction));
        let inspection = match outlet.inspection() {
            Some(running) => running.continued(policy),
            None => Inspection::inline(policy),
        };
        let (foundation, ledger) = (outlet.foundation(), outlet.ledger());
        let handover = Handover::new(&foundation, &ledger, (lineage, direction), inspection)?;
        self.outlet.begin_reload(self.now, handover);
        let mut credits = loop {
            self.scan();
            if let Some(old) = self.outlet.end_reload() {
                break old.finish(lineage);
            }
        };
        while !self.outlet.carry(&mut credits) {}
        Ok(())
    }

    /// The lane's outlet, which has its counters.
    pub fn outlet(&self) -> &Outlet {
        &self.outlet
    }

    /// The watcher.
    pub fn watcher(&mut self) -> &mut W {
        &mut self.watcher
    }

    /// Ends the simulation.
    pub fn into_watcher(self) -> W {
        self.watcher
    }
}

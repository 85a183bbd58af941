//! The half of a lane that holds its arbiter, and that one thread at a time runs.

use std::sync::Arc;
use std::{io, iter};

use fairwire_arbiter::{Arbiter, Options, Sink};
use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_config::Policy;
use fairwire_packet::{FlowHasher, Framing, mark_congestion};
use fairwire_port::Port;
use fairwire_sched::{ClassId, Departure, Dropped, Nanos, Packet};

use super::counters::Ledger;
use super::intake::Rules;
use super::moving::Turnstile;
use super::{Counters, Error, Inspection, Intake, MAILBOX};

/// Sees what becomes of each frame.
pub trait Watcher {
    /// The frame is released, with any ECN mark written.
    fn sent(&mut self, departure: &Departure<u32>, frame: &Frame);
    /// The frame is about to be freed.
    fn dropped(&mut self, _dropped: &Dropped<u32>, _frame: &Frame) {}
}

impl Watcher for () {
    #[inline]
    fn sent(&mut self, _: &Departure<u32>, _: &Frame) {}
}

/// Schedules the frames of a lane's intakes, and hands them to a port.
pub struct Outlet {
    arbiter: Arbiter,
    rules: Rules,
    inspection: Option<Inspection>,
    stage: Stage,
}

/// Where the arbiter's decisions become frames again.
struct Stage {
    cache: Cache,
    ledger: Ledger,
    departures: Vec<Departure<u32>>,
    ready: Vec<Frame>,
    turnstile: Option<Arc<Turnstile>>,
}

impl Outlet {
    /// A lane for frames of `pool`, which needs the [`capacity`](super::capacity) for it.
    /// If its rules need flows named, it does that itself, [inline](Inspection::inline).
    pub fn new(policy: &Policy, pool: &Pool, hasher: FlowHasher) -> Result<Self, Error> {
        Self::sharing(policy, pool, hasher, Inspection::inline(policy))
    }

    /// Like [`new`](Self::new), with the inspection that it shares with the other direction.
    pub fn sharing(
        policy: &Policy,
        pool: &Pool,
        hasher: FlowHasher,
        inspection: Option<Inspection>,
    ) -> Result<Self, Error> {
        Ok(Self {
            arbiter: Arbiter::new(&policy.tree)?,
            rules: Rules::new(policy, hasher),
            stage: Stage {
                cache: pool.cache(),
                ledger: Ledger::new(policy.tree.classes.len()),
                departures: Vec::new(),
                ready: Vec::new(),
                turnstile: (inspection.as_ref()).map(|_| Arc::new(Turnstile::new(pool.handles()))),
            },
            inspection,
        })
    }

    /// One more way into the lane. All of them share its one tree.
    pub fn intake(&self) -> Result<Intake, Error> {
        let options = Options::many_classes().capacity(MAILBOX);
        let client = self.arbiter.clients().join(options)?;
        let cache = self.stage.cache.pool().cache();
        let inspection = self.inspection.clone().zip(self.stage.turnstile.clone());
        Ok(Intake::new(self.rules.clone(), client, cache, inspection))
    }

    /// Collects what the intakes have posted, then makes [`ready`](Self::ready) up to `max` frames
    /// whose time has come, and returns how many. None is, while earlier ones are still there.
    pub fn scan(&mut self, now: Nanos, max: usize) -> usize {
        self.run(now, iter::empty(), max, &mut ())
    }

    /// Like [`scan`](Self::scan), but also takes what waits in the caller's own intake.
    pub fn scan_with(&mut self, now: Nanos, intake: &mut Intake, max: usize) -> usize {
        self.scan_watched(now, intake, max, &mut ())
    }

    /// Like [`scan_with`](Self::scan_with), and shows `watcher` each frame released or dropped.
    pub fn scan_watched(
        &mut self,
        now: Nanos,
        intake: &mut Intake,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        let mut released = 0;
        loop {
            released += self.run(now, intake.waiting.drain(..), max, watcher);
            if !intake.release_moved() {
                return released;
            }
        }
    }

    #[inline]
    fn run(
        &mut self,
        now: Nanos,
        packets: impl Iterator<Item = Packet<u32>>,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        let mut dispatch = Dispatch {
            max: if self.stage.ready.is_empty() { max } else { 0 },
            stage: &mut self.stage,
            watcher,
        };
        self.arbiter.scan_with(now, packets, &mut dispatch).released
    }

    /// The frames that are released and that no port has taken yet.
    #[inline]
    pub fn ready(&self) -> &[Frame] {
        &self.stage.ready
    }

    /// Offers the ready frames to a port, and returns how many it took. The rest stay ready.
    #[inline]
    pub fn send(&mut self, port: &dyn Port, queue: usize) -> io::Result<usize> {
        port.send(queue, &mut self.stage.cache, &mut self.stage.ready)
    }

    /// Moves the ready frames to the end of `frames`, in place of a port.
    #[inline]
    pub fn take(&mut self, frames: &mut Vec<Frame>) {
        frames.append(&mut self.stage.ready);
    }

    /// When a scan may next release a frame: possibly early, never late. `None` if none is queued.
    #[inline]
    pub fn next_departure(&self) -> Option<Nanos> {
        self.arbiter.next_departure()
    }

    /// How many frames are in the classes' queues.
    pub fn queued(&self) -> usize {
        self.arbiter.queued()
    }

    /// The counters of one leaf of the policy's tree.
    pub fn counters(&self, class: ClassId) -> Counters {
        self.stage.ledger.get(class)
    }

    /// The sum of every class's counters.
    pub fn totals(&self) -> Counters {
        self.stage.ledger.totals()
    }

    /// What names the lane's flows, if any rule needs that.
    pub fn inspection(&self) -> Option<&Inspection> {
        self.inspection.as_ref()
    }

    /// Drops, and counts, what is still queued or posted. The lane takes no more posts.
    pub fn close(&mut self) {
        self.arbiter.close(&mut Dispatch {
            max: 0,
            stage: &mut self.stage,
            watcher: &mut (),
        });
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.close();
    }
}

/// One scan's way out of the arbiter.
struct Dispatch<'a, W> {
    stage: &'a mut Stage,
    max: usize,
    watcher: &'a mut W,
}

impl<W: Watcher> Sink for Dispatch<'_, W> {
    #[inline]
    fn room(&mut self) -> usize {
        self.max.saturating_sub(self.stage.ready.len())
    }

    #[inline]
    fn depart(&mut self, departure: Departure<u32>) {
        self.stage.ledger.expect(departure.class);
        self.stage.departures.push(departure);
    }

    #[inline]
    fn discard(&mut self, dropped: Dropped<u32>) {
        let stage = &mut *self.stage;
        stage.ledger.dropped(dropped.class, dropped.len);
        if let Some(turnstile) = &stage.turnstile {
            turnstile.leave(dropped.handle);
        }
        if let Some(frame) = stage.cache.pool().claim(dropped.handle) {
            self.watcher.dropped(&dropped, &frame);
            stage.cache.free(frame);
        }
    }

    #[inline]
    fn flush(&mut self) {
        let stage = &mut *self.stage;
        if let Some(turnstile) = &stage.turnstile {
            (stage.departures.iter()).for_each(|departure| turnstile.leave(departure.handle));
        }
        for departure in stage.departures.drain(..) {
            stage.ledger.sent(departure.class, departure.len);
            let Some(mut frame) = stage.cache.pool().claim(departure.handle) else {
                continue;
            };
            if departure.marked && mark_congestion(&mut frame, Framing::Ethernet) {
                stage.ledger.marked(departure.class);
            }
            self.watcher.sent(&departure, &frame);
            stage.ready.push(frame);
        }
    }
}

//! The half of a lane that holds its arbiter, and that one thread at a time runs.

mod customs;
mod reload;
mod stage;

use std::sync::Arc;
use std::{io, iter};

use fairwire_arbiter::{Arbiter, Clients, Options, Scan};
use fairwire_buffer::{Frame, Pool};
use fairwire_config::Policy;
use fairwire_packet::FlowHasher;
use fairwire_port::Port;
use fairwire_sched::{ClassId, Departure, Dropped, Nanos, Packet};

pub use reload::{Credits, Foundation, Handover};
use stage::{Dispatch, Stage};

use super::intake::Rules;
use super::{Account, Counters, Error, Inspection, Intake, Ledger, MAILBOX};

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
    rules: Arc<Rules>,
    inspection: Option<Inspection>,
    stage: Stage,
    account: Account,
    foundation: Foundation,
    /// Each intake that may post holds a clone.
    permit: Arc<()>,
    /// The reload that is under way.
    handover: Option<Box<Handover>>,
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
            rules: Arc::new(Rules::new(policy, hasher)),
            stage: Stage::new(policy, pool, hasher, inspection.is_some()),
            inspection,
            account: Account::default(),
            foundation: Foundation {
                pool: pool.clone(),
                hasher,
                limits: policy.tree.limits,
            },
            permit: Arc::new(()),
            handover: None,
        })
    }

    /// One more way into the lane. All of them share its one tree. Make none during a reload.
    pub fn intake(&self) -> Result<Intake, Error> {
        let options = Options::many_classes().capacity(MAILBOX).flows();
        let client = self.arbiter.clients().join(options)?;
        let cache = self.stage.cache.pool().cache();
        let naming = self.stage.naming(&self.inspection);
        let mut intake = Intake::new(self.rules.clone(), Some(client), cache, naming);
        intake.permit = Some(self.permit.clone());
        Ok(intake)
    }

    /// The way in for clients of one class, which only a scan notices. Seat none during a reload.
    pub(crate) fn clients(&self) -> Clients {
        self.arbiter.clients()
    }

    /// Whether some client has sent so lately that it will send again without calling.
    #[inline]
    pub(crate) fn is_polling(&self) -> bool {
        self.arbiter.active_clients() > 0
    }

    /// How many frames and requests for grants have reached the arbiter.
    #[inline]
    pub fn entered(&self) -> u64 {
        self.account.entered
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
    pub(crate) fn scan_watched(
        &mut self,
        now: Nanos,
        intake: &mut Intake,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        let mut released = 0;
        loop {
            if self.handover.is_some() {
                self.brief(now, intake);
            }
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
        packets: impl ExactSizeIterator<Item = Packet<u32>>,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        self.account.entered += packets.len() as u64;
        if self.is_moving() {
            return self.scan_moving(now, packets, max, watcher);
        }
        let mut dispatch = Dispatch::new(&mut self.stage, (now, max), watcher);
        (self.account).record(self.arbiter.scan_with(now, packets, &mut dispatch))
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
    /// A reload wants one scan after another.
    #[inline]
    pub fn next_departure(&self) -> Option<Nanos> {
        if self.handover.is_some() {
            return Some(Nanos(0));
        }
        self.arbiter.next_departure()
    }

    /// How many frames are in the classes' queues.
    pub fn queued(&self) -> usize {
        self.arbiter.queued() + self.handover.as_ref().map_or(0, |it| it.queued())
    }

    /// How many are in one class's, outside a reload.
    pub fn backlog(&self, class: ClassId) -> u32 {
        self.arbiter.backlog(class)
    }

    /// Where every frame that has reached the arbiter is.
    pub fn account(&self) -> Account {
        Account {
            queued: self.queued() as u64,
            ..self.account
        }
    }

    /// The counters of every class, for any thread to read until the next reload.
    pub fn ledger(&self) -> Arc<Ledger> {
        self.stage.ledger.clone()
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

    /// Drops, as stale, all that is posted, queued or ready, and goes on as if the link had been
    /// idle. A ready frame was sent as far as its class knows, so only the account has that drop.
    pub fn discard_backlog(&mut self, now: Nanos) {
        self.scan(now, 0);
        self.move_backlog((now, usize::MAX), iter::empty(), 0, &mut ());
        let successor = self.handover.as_mut().and_then(|it| it.successor());
        let watcher = &mut ();
        let mut dispatch = Dispatch::new(&mut self.stage, (now, 0), watcher);
        let flushed = self.arbiter.flush(successor, &mut dispatch);
        self.account.sent -= self.stage.ready.len() as u64;
        self.account.dropped += (flushed + self.stage.ready.len()) as u64;
        self.stage.ready.clear();
    }

    /// Drops, and counts, what is still queued or posted. The lane takes no more posts.
    pub fn close(&mut self) {
        self.move_backlog((Nanos(0), usize::MAX), iter::empty(), 0, &mut ());
        self.retire_old_tree();
        (self.arbiter).close(&mut Dispatch::new(&mut self.stage, (Nanos(0), 0), &mut ()));
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.close();
    }
}

impl Account {
    /// Returns how many frames the scan released.
    #[inline]
    fn record(&mut self, scan: Scan) -> usize {
        self.entered += scan.collected as u64;
        self.sent += scan.released as u64;
        self.dropped += scan.dropped as u64;
        scan.released
    }
}

//! Where the arbiter's decisions become frames again.

use std::sync::Arc;

use fairwire_arbiter::guest::Parcel;
use fairwire_arbiter::{Reply, Request, Sink};
use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_config::Policy;
use fairwire_packet::{FlowHasher, Framing, mark_congestion};
use fairwire_sched::{ClassId, Departure, Dropped, Nanos};

use super::Watcher;
use super::customs::Customs;
use crate::lane::delays::Sampler;
use crate::lane::moving::Turnstile;
use crate::lane::{Inspection, Ledger};

pub(super) struct Stage {
    pub cache: Cache,
    departures: Vec<Departure<u32>>,
    pub ready: Vec<Frame>,
    /// A reload replaces these four.
    pub customs: Customs,
    pub ledger: Arc<Ledger>,
    pub sampler: Sampler,
    pub turnstile: Option<Arc<Turnstile>>,
}

impl Stage {
    pub fn new(policy: &Policy, pool: &Pool, hasher: FlowHasher, names_flows: bool) -> Self {
        Self {
            cache: pool.cache(),
            departures: Vec::new(),
            ready: Vec::new(),
            customs: Customs::new(policy, hasher),
            ledger: Arc::new(Ledger::new(policy.tree.classes.len())),
            sampler: Sampler::new(),
            turnstile: names_flows.then(|| Arc::new(Turnstile::new(pool.handles()))),
        }
    }

    /// What an intake needs to name flows for this stage.
    pub fn naming(&self, inspection: &Option<Inspection>) -> Option<(Inspection, Arc<Turnstile>)> {
        inspection.clone().zip(self.turnstile.clone())
    }
}

/// One scan's way out of the arbiter.
pub(super) struct Dispatch<'a, W> {
    stage: &'a mut Stage,
    now: Nanos,
    max: usize,
    watcher: &'a mut W,
}

impl<'a, W> Dispatch<'a, W> {
    /// It takes up to `max` frames, but none while earlier ones are still ready.
    #[inline]
    pub fn new(stage: &'a mut Stage, (now, max): (Nanos, usize), watcher: &'a mut W) -> Self {
        Self {
            max: if stage.ready.is_empty() { max } else { 0 },
            stage,
            now,
            watcher,
        }
    }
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
        stage
            .ledger
            .dropped(dropped.class, dropped.len, dropped.cause);
        if let Some(turnstile) = &stage.turnstile {
            turnstile.leave(dropped.handle);
        }
        if let Some(frame) = stage.cache.pool().claim(dropped.handle) {
            self.watcher.dropped(&dropped, &frame);
            stage.cache.free(frame);
        }
    }

    fn adopt(&mut self, frame: Parcel<'_>, _: ClassId, now: Nanos) -> Option<Request> {
        self.stage.customs.clear(frame, now, &mut self.stage.cache)
    }

    #[inline]
    fn replied(&mut self, reply: Reply) {
        let ledger = &*self.stage.ledger;
        match reply {
            Ok(grant) => {
                ledger.sent(grant.class, grant.len);
                if grant.marked {
                    ledger.marked(grant.class);
                }
            }
            Err(dropped) => ledger.dropped(dropped.class, dropped.len, dropped.cause),
        }
    }

    #[inline]
    fn flush(&mut self) {
        let stage = &mut *self.stage;
        if let Some(turnstile) = &stage.turnstile {
            (stage.departures.iter()).for_each(|departure| turnstile.leave(departure.handle));
        }
        let (ledger, first) = (&*stage.ledger, stage.ready.len());
        for departure in &stage.departures {
            ledger.sent(departure.class, departure.len);
            #[allow(unsafe_code)]
            // SAFETY: only the lane's own code makes requests for this sink, each with the one
            // handle of a frame that it parked, and the arbiter hands a request back once.
            let frame = unsafe { stage.cache.pool().claim_alone(departure.handle) };
            let Some(mut frame) = frame else {
                continue;
            };
            if departure.marked && mark_congestion(&mut frame, Framing::Ethernet) {
                ledger.marked(departure.class);
            }
            self.watcher.sent(departure, &frame);
            stage.ready.push(frame);
        }
        let frames = &stage.ready[first..];
        let frame = |at: usize| (stage.departures[at].class, frames[at].stamp());
        (stage.sampler).sample((self.now, frames.len()), ledger.delays(), frame);
        stage.departures.clear();
    }
}

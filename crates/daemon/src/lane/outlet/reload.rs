//! Moves a running lane to another policy, without a pause.
//!
//! 1. Any thread builds a [`Handover`], and the outlet [begins](Outlet::begin_reload) it.
//! 2. Frames still enter by the old rules and the old tree. Each scan takes them out again, with a
//!    slice of the backlog, classifies them by the new rules and queues them in the new tree. Every
//!    frame of a flow takes that one path, so none passes another even if the flow changes class.
//! 3. Once the old tree is empty and no intake can post to it, the arbiter drops it. Each intake
//!    takes up the new rules at its next scan.
//! 4. The outlet [gives back](Outlet::end_reload) the handover, which now holds all that is old, for
//!    any thread to free. That leaves the old counts to be [carried over](Outlet::carry).

use std::borrow::Cow;
use std::mem::swap;
use std::sync::Arc;

use fairwire_arbiter::Successor;
use fairwire_buffer::{Frame, Pool};
use fairwire_config::Direction;
use fairwire_packet::FlowHasher;
use fairwire_sched::{ClassId, Limits, Nanos, Packet};

use super::{Dispatch, Outlet, Stage, Watcher};
use crate::lane::intake::Rules;
use crate::lane::{Counters, Error, Inspection, Intake, Ledger, Lineage};

/// How many frames of the backlog one scan moves.
const SLICE: usize = 128;
/// How many while the link is waiting for frames that are due, which come first.
const THIN_SLICE: usize = 16;
/// How many classes' counts one step carries over.
const CREDITS: usize = 256;

/// What a new policy for a running lane is built from. [`Outlet::foundation`] gives it.
#[derive(Clone)]
pub struct Foundation {
    pub(super) pool: Pool,
    pub(super) hasher: FlowHasher,
    /// The pool of buffers was made for these, so they hold whatever later trees ask for.
    pub limits: Limits,
}

/// The parts of a lane that a reload replaces: first the new, and in the end the old.
pub struct Handover {
    successor: Successor,
    rules: Arc<Rules>,
    inspection: Option<Inspection>,
    stage: Stage,
    /// Classifies by the new rules. It goes when the old tree does.
    sorter: Option<Intake>,
    /// Frames that had arrived by now were accepted under the old policy, and keep their places.
    began: Nanos,
    /// Whether the last scan released all that it might.
    is_behind: bool,
    /// Those, and the later ones, between the trees.
    frames: [Vec<Frame>; 2],
    packets: [Vec<Packet<u32>>; 2],
}

/// The counts that a reload has yet to carry over.
pub struct Credits(Vec<(ClassId, Counters)>);

impl Handover {
    /// Builds one direction of the new configuration, for a lane that now counts in `ledger`.
    pub fn new(
        foundation: &Foundation,
        ledger: &Ledger,
        (lineage, direction): (&Lineage, Direction),
        inspection: Option<Inspection>,
    ) -> Result<Box<Self>, Error> {
        let policy = lineage.new.policy(direction);
        let mut tree = Cow::Borrowed(&policy.tree);
        if tree.limits != foundation.limits {
            tree.to_mut().limits = foundation.limits;
        }
        let rules = Arc::new(Rules::new(policy, foundation.hasher));
        let stage = Stage::new(
            policy,
            &foundation.pool,
            foundation.hasher,
            inspection.is_some(),
        );
        lineage.copy_delays(ledger, &stage.ledger);
        let (cache, naming) = (foundation.pool.cache(), stage.naming(&inspection));
        Ok(Box::new(Self {
            successor: Successor::new(&tree, lineage.heirs.clone())?,
            sorter: Some(Intake::new(rules.clone(), None, cache, naming)),
            rules,
            inspection,
            stage,
            began: Nanos(0),
            is_behind: false,
            frames: [(); 2].map(|()| Vec::with_capacity(4 * SLICE)),
            packets: [(); 2].map(|()| Vec::with_capacity(4 * SLICE)),
        }))
    }

    /// Where the new policy's frames will be counted, until the handover begins.
    pub fn ledger(&self) -> Arc<Ledger> {
        self.stage.ledger.clone()
    }

    /// Frees the old policy, and returns what it had counted.
    pub fn finish(self: Box<Self>, lineage: &Lineage) -> Credits {
        Credits(lineage.credits(&self.stage.ledger))
    }

    /// The new tree, while the old one is still in use.
    pub(super) fn successor(&mut self) -> Option<&mut Successor> {
        self.sorter.is_some().then_some(&mut self.successor)
    }

    pub(super) fn queued(&self) -> usize {
        self.successor.queued()
    }
}

impl Outlet {
    /// What a [`Handover`] for this lane needs. It is the same after a reload.
    pub fn foundation(&self) -> Foundation {
        self.foundation.clone()
    }

    /// Starts a reload, which scans carry out. Every intake must take part in them, by
    /// [`scan_with`](Self::scan_with), and no other client may join the arbiter meanwhile.
    ///
    /// # Panics
    /// If the last reload has not [ended](Self::end_reload).
    pub fn begin_reload(&mut self, now: Nanos, mut handover: Box<Handover>) {
        assert!(self.handover.is_none(), "one reload follows another");
        handover.began = now;
        swap(&mut self.stage.customs, &mut handover.stage.customs);
        swap(&mut self.stage.ledger, &mut handover.stage.ledger);
        swap(&mut self.stage.sampler, &mut handover.stage.sampler);
        swap(&mut self.stage.turnstile, &mut handover.stage.turnstile);
        self.handover = Some(handover);
    }

    /// The old policy, once nothing uses it.
    pub fn end_reload(&mut self) -> Option<Box<Handover>> {
        (self.handover).take_if(|it| it.sorter.is_none() && Arc::strong_count(&it.rules) == 1)
    }

    /// Carries over some of the old counts. True once all have been.
    pub fn carry(&mut self, Credits(credits): &mut Credits) -> bool {
        for (class, counters) in credits.drain(credits.len().saturating_sub(CREDITS)..) {
            self.stage.ledger.credit(class, counters);
        }
        credits.is_empty()
    }

    /// Keeps `intake` from posting while the trees change, and then gives it the new rules.
    #[cold]
    pub(super) fn brief(&mut self, now: Nanos, intake: &mut Intake) {
        if let Some(sorter) = self.handover.as_mut().and_then(|it| it.sorter.as_mut()) {
            // A queued fragment's ports may have left with the first of its datagram.
            if intake.permit.take().is_some() {
                sorter.parser.learn(&intake.parser);
            }
        } else if !intake.follows(&self.rules) {
            intake.renew(now, self.rules.clone(), self.stage.naming(&self.inspection));
            intake.permit = Some(self.permit.clone());
        }
    }

    /// Whether each scan also moves a slice of the backlog.
    #[inline]
    pub(crate) fn is_moving(&self) -> bool {
        (self.handover.as_ref()).is_some_and(|it| it.sorter.is_some())
    }

    /// A scan while there are two trees.
    #[cold]
    pub(super) fn scan_moving(
        &mut self,
        now: Nanos,
        packets: impl Iterator<Item = Packet<u32>>,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        // Read before the mailboxes are, so that whatever was posted is found.
        let is_sealed = Arc::get_mut(&mut self.permit).is_some();
        let slice = match self.handover.as_ref().is_some_and(|it| it.is_behind) {
            // Under a flood it never catches up, and does best to get the reload over with.
            true => (packets.size_hint().0.saturating_sub(max)).clamp(THIN_SLICE, SLICE),
            false => SLICE,
        };
        let released = self.move_backlog((now, slice), packets, max, watcher);
        if is_sealed {
            self.retire_old_tree();
        }
        released
    }

    /// Moves `slice` frames to the new tree, besides those that come, and releases up to `max`.
    pub(super) fn move_backlog(
        &mut self,
        (now, slice): (Nanos, usize),
        packets: impl Iterator<Item = Packet<u32>>,
        max: usize,
        watcher: &mut impl Watcher,
    ) -> usize {
        let Some(handover) = self.handover.as_deref_mut() else {
            return 0;
        };
        let Some(sorter) = &mut handover.sorter else {
            return 0;
        };
        let (successor, frames) = (&mut handover.successor, &mut handover.frames);
        let (pool, turnstile) = (&self.foundation.pool, handover.stage.turnstile.clone());
        let take = |handle| {
            turnstile.iter().for_each(|it| it.leave(handle));
            if let Some(frame) = pool.claim(handle) {
                frames[usize::from(frame.stamp() > handover.began.0)].push(frame);
            }
        };
        let mut old = Dispatch::new(&mut handover.stage, (now, 0), watcher);
        let scan = (self.arbiter).hand_over(successor, (now, slice), packets, &mut old, take);
        self.account.record(scan);

        for (frames, packets) in frames.iter_mut().zip(&mut handover.packets) {
            // The new rules may cut a frame that the old ones left whole.
            self.account.entered -= frames.len() as u64;
            sorter.readmit(now, frames);
            packets.append(&mut sorter.waiting);
            self.account.entered += packets.len() as u64;
        }
        let mut new = Dispatch::new(&mut self.stage, (now, max), watcher);
        let scan = (self.arbiter).scan_successor(successor, handover.packets.each_mut(), &mut new);
        handover.is_behind = scan.released >= max.max(1);
        self.account.record(scan)
    }

    /// Does nothing unless the old tree is empty.
    pub(super) fn retire_old_tree(&mut self) {
        if let Some(handover) = self.handover.as_deref_mut()
            && (handover.successor()).is_some_and(|successor| self.arbiter.succeed(successor))
        {
            swap(&mut self.rules, &mut handover.rules);
            swap(&mut self.inspection, &mut handover.inspection);
            handover.sorter = None;
        }
    }
}

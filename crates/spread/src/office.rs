//! All that the dispatcher and the workers share.

use std::sync::PoisonError;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::bell::Bell;
use crate::desk::Desk;
use crate::sync::{AtomicBool, AtomicU64, Mutex, MutexGuard};
use crate::{Options, Work};

pub(crate) struct Office<W: Work> {
    pub options: Options,
    pub rooms: Box<[Room<W>]>,
    /// One for each worker.
    pub bells: Box<[CachePadded<Bell>]>,
}

impl<W: Work> Office<W> {
    /// Wakes one worker, if any has blocked.
    pub fn wake_any(&self) {
        Bell::ring_one(self.bells.iter().map(|bell| &**bell));
    }

    /// Wakes a worker for packets that have been posted to a room.
    pub fn wake_for(&self, room: usize) {
        if self.options.policy.shares_a_queue() {
            self.wake_any();
        } else {
            Bell::ring_one([&*self.bells[room]]);
        }
    }
}

/// A desk, and what can be seen of it without its lock.
///
/// The dispatcher never takes the lock, and no worker holds it while it runs the user's work.
pub(crate) struct Room<W: Work> {
    /// `None` while its own worker has taken the whole desk.
    desk: CachePadded<Mutex<Option<Box<Desk<W>>>>>,
    posted: CachePadded<AtomicU64>,
    opened: CachePadded<AtomicU64>,
    retired: CachePadded<AtomicU64>,
    has_ready: CachePadded<AtomicBool>,
    is_neglected: CachePadded<AtomicBool>,
}

impl<W: Work> Room<W> {
    pub fn new(desk: Desk<W>) -> Self {
        Self {
            desk: Mutex::new(Some(Box::new(desk))).into(),
            posted: AtomicU64::new(0).into(),
            opened: AtomicU64::new(0).into(),
            retired: AtomicU64::new(0).into(),
            has_ready: AtomicBool::new(false).into(),
            is_neglected: AtomicBool::new(false).into(),
        }
    }

    pub fn enter(&self) -> MutexGuard<'_, Option<Box<Desk<W>>>> {
        // A panic stops every worker, so nothing that it left half done is used for long.
        self.desk.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Announces that `total` packets have ever been written to the inbox.
    pub fn post(&self, total: u64) {
        self.posted.store(total, Release);
    }

    /// The packets in the inbox of this room's desk.
    pub fn mail(&self, desk: &Desk<W>) -> usize {
        (self.posted.load(Acquire) - desk.opened) as usize
    }

    pub fn has_ready(&self) -> bool {
        self.has_ready.load(Relaxed)
    }

    /// Whether those bundles wait behind a dominant one.
    pub fn is_neglected(&self) -> bool {
        self.is_neglected.load(Relaxed)
    }

    pub fn has_work(&self) -> bool {
        self.has_ready() || self.posted.load(Relaxed) != self.opened.load(Relaxed)
    }

    pub fn retired(&self) -> u64 {
        self.retired.load(Acquire)
    }

    /// Shows how the desk stands. A word that others watch is written only if it has changed.
    pub fn publish(&self, desk: &Desk<W>) {
        self.opened.store(desk.opened, Relaxed);
        if self.retired.load(Relaxed) != desk.retired {
            self.retired.store(desk.retired, Release);
        }
        if self.is_neglected() != desk.is_neglected {
            self.is_neglected.store(desk.is_neglected, Relaxed);
        }
        if self.has_ready() != desk.bundles.has_ready() {
            self.has_ready.store(desk.bundles.has_ready(), Relaxed);
        }
    }
}

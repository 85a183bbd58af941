//! The stage that reads payloads: what workers keep of a flow, and how they report on it.

mod datagrams;
mod reading;
mod shard;
mod stream;
mod worker;

use std::ops::Deref;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crate::App;
pub(crate) use reading::Reading;
use shard::Progress;
pub use shard::Shard;
pub use worker::Worker;

pub(crate) const BOTH_SIDES: u8 = 0b11;

/// One flow's inspection. The flow and its jobs share it, so it lasts as long as either does.
///
/// The tracker reads only the atomics, and so never waits for a worker. Only the worker that
/// has the flow's [`Shard`] reaches its progress.
pub(crate) struct Session {
    /// An index into [`App::ALL`], or beyond it.
    app: AtomicU8,
    /// A bit for each side whose packets are wanted. Whoever sees it clear sees the last name.
    wanted: AtomicU8,
    is_tcp: bool,
    pair_hash: u32,
    host: OnceLock<Box<str>>,
    /// A worker locks this only to add a pattern, and so at most once for each.
    matches: Mutex<Vec<usize>>,
    progress: Progress,
}

impl Session {
    pub fn new(is_tcp: bool, pair_hash: u32) -> Self {
        Self {
            app: AtomicU8::new(u8::MAX),
            wanted: AtomicU8::new(BOTH_SIDES),
            is_tcp,
            pair_hash,
            host: OnceLock::new(),
            matches: Mutex::default(),
            progress: Progress::default(),
        }
    }

    pub fn app(&self) -> Option<App> {
        let index = self.app.load(Ordering::Acquire);
        App::ALL.get(usize::from(index)).copied()
    }

    pub fn host(&self) -> Option<&str> {
        self.host.get().map(|host| &**host)
    }

    #[inline]
    pub fn wanted(&self) -> u8 {
        self.wanted.load(Ordering::Acquire)
    }

    pub fn matches(&self) -> Vec<usize> {
        self.lock_matches().clone()
    }

    fn lock_matches(&self) -> MutexGuard<'_, Vec<usize>> {
        self.matches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One packet's payload, held as a `B`, for a [`Worker`] to inspect.
///
/// A flow's jobs may run in any order and on any threads, but all with the same [`Shard`]. A job
/// that never runs leaves a gap.
pub struct Job<B> {
    pub(crate) session: Arc<Session>,
    pub(crate) payload: B,
    pub(crate) side: u8,
    pub(crate) sequence: u32,
    pub(crate) origin: Option<u32>,
    pub(crate) missing: u32,
}

impl<B: Deref<Target = [u8]>> Job<B> {
    /// Its flow's [`pair_hash`](crate::Flow::pair_hash).
    pub fn pair_hash(&self) -> u32 {
        self.session.pair_hash
    }

    /// The bytes to inspect.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// The same job with its bytes held another way, such as in a copy that outlives the frame.
    pub fn map<C>(self, hold: impl FnOnce(B) -> C) -> Job<C> {
        Job {
            session: self.session,
            payload: hold(self.payload),
            side: self.side,
            sequence: self.sequence,
            origin: self.origin,
            missing: self.missing,
        }
    }

    /// Gives the bytes back, for their buffer to be used again.
    pub fn into_payload(self) -> B {
        self.payload
    }
}

//! What trackers and workers share: options, compiled patterns, the memory budget and counters.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::patterns::{Error, Pattern, Patterns};
use crate::{Tracker, Worker};

/// How far to look, and within what bounds.
#[derive(Clone, Debug)]
pub struct Options {
    /// Read every byte of every flow, with HTTP bodies decoded, rather than stop at its name.
    pub deep: bool,
    /// What to look for. Any pattern turns `deep` on.
    pub patterns: Vec<Pattern>,
    /// How many flows a tracker holds.
    pub max_flows: usize,
    /// The bytes that one flow may keep for reassembly and decompression.
    pub flow_memory: usize,
    /// The same, for all flows together.
    pub total_memory: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            deep: false,
            patterns: Vec::new(),
            max_flows: 1 << 19,
            flow_memory: 1 << 20,
            // A table full of flows that wait for a second packet takes two thirds of this.
            total_memory: 384 << 20,
        }
    }
}

/// The inspection that was left undone to stay within bounds, and the memory in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    /// Packets not inspected, because the workers or the flow table had no room.
    pub shed_packets: u64,
    /// Flows no longer inspected, because they met a limit on memory.
    pub shed_flows: u64,
    /// Flows forgotten early to make room in the table.
    pub evicted_flows: u64,
    /// Fragmented datagrams that never became whole.
    pub broken_datagrams: u64,
    /// Compressed bodies left unread, because they expanded too much.
    pub shed_bodies: u64,
    /// The bytes that flows keep now.
    pub memory: usize,
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn count(&self) {
        self.0.fetch_add(1, Relaxed);
    }
}

/// Written by all threads, and so on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Ledger {
    pub shed_packets: Counter,
    pub shed_flows: Counter,
    pub evicted_flows: Counter,
    pub broken_datagrams: Counter,
    pub shed_bodies: Counter,
    pub memory: AtomicUsize,
}

/// The source of [`Tracker`]s and [`Worker`]s. Clones share one memory budget and one set of
/// counters. The default names flows, within the default [`Options`].
#[derive(Clone, Default)]
pub struct Inspector {
    pub(crate) options: Arc<Options>,
    pub(crate) patterns: Arc<Patterns>,
    pub(crate) ledger: Arc<Ledger>,
}

impl Inspector {
    /// Compiles the patterns.
    pub fn new(mut options: Options) -> Result<Self, Error> {
        options.deep |= !options.patterns.is_empty();
        Ok(Self {
            patterns: Arc::new(Patterns::new(&options.patterns)?),
            options: Arc::new(options),
            ledger: Arc::default(),
        })
    }

    /// An empty flow table, in which each flow has a `T` of the caller's.
    pub fn tracker<T: Default>(&self) -> Tracker<T> {
        Tracker::new(self.clone())
    }

    /// What one thread needs to run jobs.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Counts a job that the caller had no room for, and will not run.
    pub fn count_shed(&self) {
        self.ledger.shed_packets.count();
    }

    /// The counters so far.
    pub fn stats(&self) -> Stats {
        let ledger = &self.ledger;
        Stats {
            shed_packets: ledger.shed_packets.0.load(Relaxed),
            shed_flows: ledger.shed_flows.0.load(Relaxed),
            evicted_flows: ledger.evicted_flows.0.load(Relaxed),
            broken_datagrams: ledger.broken_datagrams.0.load(Relaxed),
            shed_bodies: ledger.shed_bodies.0.load(Relaxed),
            memory: ledger.memory.load(Relaxed),
        }
    }
}

/// One flow's share of the memory budget, which returns when it is dropped.
pub(crate) struct Lease {
    ledger: Arc<Ledger>,
    bytes: usize,
}

impl Lease {
    pub fn new(inspector: &Inspector) -> Self {
        Self {
            ledger: inspector.ledger.clone(),
            bytes: 0,
        }
    }

    /// False, and no change, if that would pass a limit.
    pub fn resize(&mut self, bytes: usize, options: &Options) -> bool {
        // Rounding spares most packets a write to the shared total.
        let bytes = bytes.next_multiple_of(256);
        if bytes == self.bytes {
            return true;
        }
        let within = |total: usize| {
            let total = total - self.bytes + bytes;
            (total <= options.total_memory && bytes <= options.flow_memory).then_some(total)
        };
        let fits = self.ledger.memory.fetch_update(Relaxed, Relaxed, within);
        if fits.is_ok() {
            self.bytes = bytes;
        }
        fits.is_ok()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.ledger.memory.fetch_sub(self.bytes, Relaxed);
    }
}

//! What the demo's receivers have seen.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::cast::{BULK, FULL_FRAME, LIGHT_PAYLOAD};

/// Shared by every sender and receiver, which all read one clock.
pub struct Tally {
    start: Instant,
    /// What has arrived of each bulk class, as bits on the wire.
    bits: [AtomicU64; BULK.len()],
    notes: Mutex<Notes>,
    over: AtomicBool,
}

#[derive(Default)]
struct Notes {
    /// When each datagram of the light flow left, and how long it took. It carries its index.
    light: Vec<(Instant, Option<Duration>)>,
    failure: Option<anyhow::Error>,
}

/// The bulk classes' bits at one moment.
pub struct Reading {
    pub at: Instant,
    pub bits: [u64; BULK.len()],
}

impl Tally {
    pub fn new() -> Self {
        Self {
            start: Instant::now(),
            bits: Default::default(),
            notes: Mutex::default(),
            over: AtomicBool::new(false),
        }
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts `bytes` of payload that came in full frames, with `per_frame` of them in each.
    pub fn bulk_arrived(&self, class: usize, bytes: usize, per_frame: usize) {
        let bits = bytes as u64 * 8 * FULL_FRAME / per_frame as u64;
        self.bits[class].fetch_add(bits, Relaxed);
    }

    pub fn read(&self) -> Reading {
        Reading {
            at: Instant::now(),
            bits: self.bits.each_ref().map(|bits| bits.load(Relaxed)),
        }
    }

    /// The payload of the light flow's next datagram, which is about to leave.
    pub fn light_leaves(&self) -> [u8; LIGHT_PAYLOAD] {
        let light = &mut self.notes().light;
        let mut payload = [0; LIGHT_PAYLOAD];
        payload[..size_of::<usize>()].copy_from_slice(&light.len().to_ne_bytes());
        light.push((Instant::now(), None));
        payload
    }

    pub fn light_arrived(&self, payload: &[u8]) {
        let now = Instant::now();
        if let Some(&index) = payload.first_chunk()
            && let Some((left, delay)) = self.notes().light.get_mut(usize::from_ne_bytes(index))
        {
            *delay = Some(now - *left);
        }
    }

    /// The delay of each light datagram that left between two moments; `None` if it is lost.
    pub fn light_delays(&self, from: Instant, to: Instant) -> Vec<Option<Duration>> {
        let light = &self.notes().light;
        let within = light.iter().filter(|(left, _)| (from..to).contains(left));
        within.map(|&(_, delay)| delay).collect()
    }

    /// Calls `send` once an `interval` until the demo is over, making up for short delays.
    pub fn pace(
        &self,
        interval: Duration,
        mut send: impl FnMut() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        const NAP: Duration = Duration::from_millis(1);
        const MAKE_UP: Duration = Duration::from_millis(20);
        let mut due = Duration::ZERO;
        while !self.is_over() {
            let now = self.start.elapsed();
            if now < due {
                thread::sleep(NAP.max(due - now));
                continue;
            }
            send()?;
            due = (due + interval).max(now.saturating_sub(MAKE_UP));
        }
        Ok(())
    }

    pub fn end(&self) {
        self.over.store(true, Relaxed);
    }

    pub fn is_over(&self) -> bool {
        self.over.load(Relaxed)
    }

    /// Keeps the first error of any sender or receiver.
    pub fn fail(&self, error: anyhow::Error) {
        self.notes().failure.get_or_insert(error);
    }

    /// Fails if a sender or a receiver has: the figures would be of other traffic than they claim.
    pub fn check(&self) -> anyhow::Result<()> {
        self.notes().failure.take().map_or(Ok(()), Err)
    }
}

//! Two ports in memory: one offers a frame for each that the other is sent, which checks them.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use fairwire_buffer::{Cache, Frame};
use fairwire_metronome::clock;
use fairwire_port::{Losses, Port};

use crate::subscribers::provider::Traffic;

/// Where a frame has its subscriber, and then its number among that subscriber's frames.
const TAG: usize = 42;
/// The byte with IPv4's ECN field. Frames that can be marked give CoDel no cause to drop any.
const ECN: usize = 15;

/// What both ports count. One thread at a time forwards, and so writes.
#[derive(Default)]
pub struct Gauge {
    pub backlog: AtomicU64,
    pub offered: AtomicU64,
    sent: AtomicU64,
    /// Frames that were not the next of their subscriber's.
    pub misplaced: AtomicU64,
    last_send: AtomicU64,
    longest_pause: AtomicU64,
}

impl Gauge {
    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// The longest time between two sends since the last call, in microseconds.
    pub fn take_longest_pause(&self) -> f64 {
        self.longest_pause.swap(0, Relaxed) as f64 / 1e3
    }
}

pub struct End {
    gauge: Arc<Gauge>,
    /// Only the first port has any.
    traffic: Option<Traffic>,
    len: usize,
    /// How many frames of each subscriber have passed, and who is to get the next.
    counts: Mutex<(Vec<u32>, fastrand::Rng)>,
}

impl End {
    pub fn new(gauge: Arc<Gauge>, traffic: Option<Traffic>, subscribers: u32, len: usize) -> Self {
        let counts = (vec![0; subscribers as usize], fastrand::Rng::with_seed(1));
        Self {
            gauge,
            traffic,
            len,
            counts: Mutex::new(counts),
        }
    }
}

impl Port for End {
    fn queues(&self) -> usize {
        1
    }

    fn descriptors(&self) -> usize {
        4096
    }

    fn receive(
        &self,
        _: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let (Some(traffic), gauge) = (&self.traffic, &self.gauge) else {
            return Ok(0);
        };
        let (counts, rng) = &mut *self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        let wanted = gauge.sent() + gauge.backlog.load(Relaxed);
        let count = (wanted.saturating_sub(gauge.offered.load(Relaxed)) as usize).min(max);
        for _ in 0..count {
            let subscriber = rng.usize(..counts.len());
            let head = traffic.frame_to(subscriber as u32, cache);
            let (head, mut frame) = (head.zip(cache.alloc(self.len)))
                .ok_or_else(|| io::Error::other("the pool ran out"))?;
            frame[..head.len()].copy_from_slice(&head);
            cache.free(head);
            frame[ECN] = 2;
            frame[TAG..][..4].copy_from_slice(&(subscriber as u32).to_ne_bytes());
            frame[TAG + 4..][..4].copy_from_slice(&counts[subscriber].to_ne_bytes());
            counts[subscriber] += 1;
            frames.push(frame);
        }
        gauge.offered.fetch_add(count as u64, Relaxed);
        Ok(count)
    }

    fn send(&self, _: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let (count, gauge) = (frames.len(), &self.gauge);
        if count == 0 {
            return Ok(0);
        }
        let (counts, _) = &mut *self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        for frame in frames.drain(..) {
            let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| frame[at + byte]));
            let number = word(TAG + 4);
            if std::mem::replace(&mut counts[word(TAG) as usize], number + 1) != number {
                gauge.misplaced.fetch_add(1, Relaxed);
            }
            cache.free(frame);
        }
        let now = clock::now();
        let pause = now - gauge.last_send.swap(now, Relaxed);
        gauge.longest_pause.fetch_max(pause, Relaxed);
        gauge.sent.fetch_add(count as u64, Relaxed);
        Ok(count)
    }

    fn wake_fd(&self, _: usize) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&self, _: usize) -> bool {
        false
    }

    fn losses(&self) -> Losses {
        Losses::default()
    }
}

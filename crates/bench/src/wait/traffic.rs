//! The generator, which also receives its frames back and times them.

use std::time::Duration;

use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_metronome::clock::{self, nanos};
use fairwire_port::Port;
use hdrhistogram::Histogram;
use serde::Serialize;

use super::workload::{self, FRAME, STAMP};
use crate::Error;

/// The most frames sent or received at once.
const BATCH: usize = 128;
/// Arrivals are timed in nanoseconds shifted by this.
const FRACTION: u32 = 16;
/// A generator that falls further behind than this skips ahead. Catching up would make a burst
/// above the rate asked for; what it did offer is reported.
const MOST_BEHIND: u64 = 50_000;
const BURST_EVERY: u64 = 20_000_000;
const BURST_LASTS: u64 = 5_000_000;
/// A run ends once nothing has come back for this long, or everything has.
const SILENCE: u64 = 200_000_000;
/// About how many frames are timed in a second, at most.
const TIMED_PER_SECOND: u64 = 500_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Spacing {
    Even,
    Poisson,
    /// Even for 5 ms, then nothing for 15.
    Bursts,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Load {
    pub pps: u64,
    pub spacing: Spacing,
}

impl Load {
    /// Gaps between arrivals, to be used round and round.
    fn gaps(self) -> Vec<u64> {
        let mean = 1e9 * f64::from(1 << FRACTION) / self.pps as f64;
        let mut rng = fastrand::Rng::with_seed(self.pps);
        match self.spacing {
            Spacing::Poisson => (0..16_384)
                .map(|_| (-mean * (1.0 - rng.f64()).ln()) as u64)
                .collect(),
            _ => vec![mean as u64],
        }
    }
}

/// From a frame's sending to its return, in microseconds.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Delays {
    pub mean_us: f64,
    pub p50_us: f64,
    p99_us: f64,
    p999_us: f64,
    max_us: f64,
}

impl Delays {
    pub fn of(nanoseconds: &Histogram<u64>) -> Option<Self> {
        let at = |quantile| nanoseconds.value_at_quantile(quantile) as f64 / 1e3;
        (!nanoseconds.is_empty()).then(|| Self {
            mean_us: nanoseconds.mean() / 1e3,
            p50_us: at(0.5),
            p99_us: at(0.99),
            p999_us: at(0.999),
            max_us: at(1.0),
        })
    }
}

/// What the generator saw of one run.
#[derive(Debug, Serialize)]
pub struct Flowed {
    offered_pps: f64,
    carried_pps: f64,
    loss_percent: f64,
    #[serde(flatten)]
    pub delays: Option<Delays>,
    /// The time inside the port's `send`, which on veth includes the receiving side's kernel work.
    send_ns_per_packet: Option<f64>,
}

impl Flowed {
    /// The part of a core that went on each `send` taking longer than in `other`.
    pub fn sending_percent_over(&self, other: &Self) -> f64 {
        let each = |run: &Self| run.send_ns_per_packet.unwrap_or(0.0);
        (each(self) - each(other)) * self.offered_pps / 1e7
    }
}

pub struct Generator<'a> {
    source: &'a dyn Port,
    sink: &'a dyn Port,
    cache: Cache,
    templates: Vec<[u8; FRAME]>,
    frames: Vec<Frame>,
    /// Frames that came back, to be written over and sent again, as a card does with its buffers.
    spare: Vec<Frame>,
    delays: Histogram<u64>,
    /// One frame in this many is timed.
    stride: usize,
    offered: u64,
    accepted: u64,
    returned: u64,
    sending: u64,
}

impl<'a> Generator<'a> {
    pub fn new(source: &'a dyn Port, sink: &'a dyn Port, pool: &Pool) -> Result<Self, Error> {
        Ok(Self {
            source,
            sink,
            cache: pool.cache(),
            templates: workload::frames(),
            frames: Vec::with_capacity(BATCH),
            spare: Vec::new(),
            delays: Histogram::new_with_max(nanos(Duration::from_secs(10)), 3)?,
            stride: 1,
            offered: 0,
            accepted: 0,
            returned: 0,
            sending: 0,
        })
    }

    /// Offers `load` for `duration`. A frame that finds the ring full is lost, as on a wire.
    pub fn offer(&mut self, load: Load, duration: Duration) -> Result<(), Error> {
        (self.offered, self.accepted, self.returned, self.sending) = (0, 0, 0, 0);
        self.delays.reset();
        self.stride = (load.pps / TIMED_PER_SECOND).min(61) as usize | 1;
        let gaps = load.gaps();
        let mut gaps = gaps.iter().cycle();
        let start = clock::now();
        let mut next = if load.pps == 0 { u64::MAX } else { 0 };
        loop {
            let now = clock::now();
            let elapsed = now - start;
            if elapsed >= nanos(duration) {
                return Ok(());
            }
            next = next.max(elapsed.saturating_sub(MOST_BEHIND) << FRACTION);
            if load.spacing == Spacing::Bursts && elapsed % BURST_EVERY >= BURST_LASTS {
                next = next.max(elapsed.next_multiple_of(BURST_EVERY) << FRACTION);
            }
            let mut due = 0;
            while due < BATCH && next <= elapsed << FRACTION {
                next += gaps.next().unwrap_or(&0);
                due += 1;
            }
            if due > 0 {
                self.send(due, now)?;
            }
            while self.receive()? == BATCH {}
        }
    }

    /// Waits for the frames still on their way. `consumed` counts those that will not come back
    /// because the application ends them.
    pub fn finish(
        &mut self,
        duration: Duration,
        consumed: impl Fn() -> u64,
    ) -> Result<Flowed, Error> {
        let mut heard = clock::now();
        while self.returned + consumed() < self.accepted && clock::now() - heard < SILENCE {
            if self.receive()? > 0 {
                heard = clock::now();
            }
        }
        let carried = self.returned + consumed();
        let lost = self
            .offered
            .checked_sub(carried)
            .ok_or("more frames came back than were sent")?;
        if carried == 0 && lost > 0 {
            return Err("no frame came back".into());
        }
        Ok(Flowed {
            offered_pps: self.offered as f64 / duration.as_secs_f64(),
            carried_pps: carried as f64 / duration.as_secs_f64(),
            loss_percent: 100.0 * lost as f64 / self.offered.max(1) as f64,
            delays: Delays::of(&self.delays),
            send_ns_per_packet: (self.accepted > 0)
                .then(|| self.sending as f64 / self.accepted as f64),
        })
    }

    /// Offers `load` to something that forwards every frame.
    pub fn measure(&mut self, load: Load, duration: Duration) -> Result<Flowed, Error> {
        self.offer(load, duration)?;
        self.finish(duration, || 0)
    }

    fn send(&mut self, count: usize, now: u64) -> Result<(), Error> {
        for _ in 0..count {
            let mut frame = self
                .spare
                .pop()
                .or_else(|| self.cache.alloc(FRAME))
                .ok_or("the packet pool ran out")?;
            let flow = self.offered as usize & (self.templates.len() - 1);
            let bytes = &mut *frame;
            bytes.copy_from_slice(&self.templates[flow]);
            bytes[STAMP..].copy_from_slice(&now.to_ne_bytes());
            self.frames.push(frame);
            self.offered += 1;
        }
        let before = clock::now();
        self.accepted += self.source.send(0, &mut self.cache, &mut self.frames)? as u64;
        self.sending += clock::now() - before;
        self.recycle();
        Ok(())
    }

    fn receive(&mut self) -> Result<usize, Error> {
        let count = self
            .sink
            .receive(0, &mut self.cache, &mut self.frames, BATCH)?;
        if count == 0 {
            return Ok(0);
        }
        let now = clock::now();
        let skipped = (self.stride - self.returned as usize % self.stride) % self.stride;
        for frame in self.frames.iter().skip(skipped).step_by(self.stride) {
            // A frame of another length has been encrypted, stamp and all.
            if let Some(Ok(stamp)) = frame.get(STAMP..).map(<[u8; 8]>::try_from) {
                self.delays
                    .saturating_record(now.saturating_sub(u64::from_ne_bytes(stamp)));
            }
        }
        self.returned += count as u64;
        self.recycle();
        Ok(count)
    }

    fn recycle(&mut self) {
        for frame in self.frames.drain(..) {
            match frame.len() {
                FRAME => self.spare.push(frame),
                _ => self.cache.free(frame),
            }
        }
    }
}

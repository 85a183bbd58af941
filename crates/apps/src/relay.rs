//! Joins an application to its ports.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_metronome::{Polled, Queue};
use fairwire_port::Port;

/// The most frames that an [`App`] is given at once. Each burst from another core begins with a
/// few cache misses that can't overlap, and a long one spreads them thin.
const BURST: usize = 512;

/// What to do with frames.
pub trait App: Send {
    /// Takes every frame out of `frames`, which arrived on port number `port` by `now`.
    fn handle(&mut self, now: u64, port: usize, frames: &mut Vec<Frame>, exits: &mut Exits);
}

impl App for Box<dyn App> {
    fn handle(&mut self, now: u64, port: usize, frames: &mut Vec<Frame>, exits: &mut Exits) {
        (**self).handle(now, port, frames, exits);
    }
}

/// Where an [`App`] puts frames.
pub struct Exits {
    /// Allocates new frames, and frees those that have served their purpose.
    pub cache: Cache,
    outgoing: Vec<Vec<Frame>>,
    dropped: u64,
}

impl Exits {
    /// Sends a frame on port number `port`, or drops it if there is no such port.
    #[inline]
    pub fn send(&mut self, port: usize, frame: Frame) {
        match self.outgoing.get_mut(port) {
            Some(outgoing) => outgoing.push(frame),
            None => self.discard(frame),
        }
    }

    /// Sends frames as [`send`](Self::send) does, at less cost.
    #[inline]
    pub fn send_all(&mut self, port: usize, frames: impl Iterator<Item = Frame>) {
        match self.outgoing.get_mut(port) {
            Some(outgoing) => outgoing.extend(frames),
            None => frames.for_each(|frame| self.discard(frame)),
        }
    }

    /// Drops a frame, and counts it.
    pub fn discard(&mut self, frame: Frame) {
        self.dropped += 1;
        self.cache.free(frame);
    }
}

/// Runs an [`App`] over every receive queue of some ports.
pub struct Relay<A> {
    app: A,
    ports: Vec<Arc<dyn Port>>,
    /// Every port's number with each of its queues.
    inputs: Vec<(usize, usize)>,
    frames: Vec<Frame>,
    exits: Exits,
    peak_rate: Option<u64>,
    error: Option<io::Error>,
}

impl<A> Relay<A> {
    /// A relay whose ports are numbered by their place in `ports`.
    pub fn new(app: A, ports: Vec<Arc<dyn Port>>, pool: &Pool) -> Self {
        let queues = |port: usize| (0..ports[port].queues()).map(move |queue| (port, queue));
        Self {
            app,
            inputs: (0..ports.len()).flat_map(queues).collect(),
            frames: Vec::with_capacity(BURST),
            exits: Exits {
                cache: pool.cache(),
                outgoing: ports.iter().map(|_| Vec::with_capacity(BURST)).collect(),
                dropped: 0,
            },
            ports,
            peak_rate: None,
            error: None,
        }
    }

    /// States the most frames that can arrive in a second, which lets the runner sleep longer.
    pub fn with_peak_rate(mut self, frames_per_second: u64) -> Self {
        self.peak_rate = Some(frames_per_second);
        self
    }

    /// How many frames the application dropped, or a port had no room to send.
    pub fn dropped(&self) -> u64 {
        self.exits.dropped
    }

    /// Hands back the application, or else the first error that a port reported.
    pub fn finish(self) -> io::Result<A> {
        self.error.map_or(Ok(self.app), Err)
    }

    fn flush(&mut self) {
        let exits = &mut self.exits;
        for (port, outgoing) in self.ports.iter().zip(&mut exits.outgoing) {
            if outgoing.is_empty() && port.is_flushed(0) {
                continue;
            }
            if let Err(error) = port.send(0, &mut exits.cache, outgoing) {
                self.error.get_or_insert(error);
            }
            // Holding frames for one full port would stall those bound for the others.
            exits.dropped += outgoing.len() as u64;
            outgoing.drain(..).for_each(|frame| exits.cache.free(frame));
        }
    }
}

impl<A: App> Queue for Relay<A> {
    fn poll(&mut self, now: u64) -> Polled {
        let mut polled = Polled::default();
        for &(port, queue) in &self.inputs {
            let cache = &mut self.exits.cache;
            if let Err(error) = self.ports[port].receive(queue, cache, &mut self.frames, BURST) {
                self.error.get_or_insert(error);
            }
            if !self.frames.is_empty() {
                polled.packets += self.frames.len();
                polled.more |= self.frames.len() == BURST;
                self.app
                    .handle(now, port, &mut self.frames, &mut self.exits);
            }
        }
        self.flush();
        polled
    }

    fn deadline(&self) -> Option<u64> {
        self.ports
            .iter()
            .any(|port| !port.is_flushed(0))
            .then_some(0)
    }

    fn capacity(&self) -> Option<usize> {
        self.ports.iter().map(|port| port.descriptors()).min()
    }

    fn peak_rate(&self) -> Option<u64> {
        self.peak_rate
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        let wakers = self
            .inputs
            .iter()
            .map(|&(port, queue)| self.ports[port].wake_fd(queue));
        // Blocking on only some of the queues would leave the others unserved.
        wakers.collect::<Option<_>>().unwrap_or_default()
    }

    fn arm(&mut self) -> bool {
        self.inputs
            .iter()
            .all(|&(port, queue)| self.ports[port].arm(queue))
    }
}

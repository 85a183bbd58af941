//! One core sends a population of packets round a scheduler, and checks what comes out.

use std::ops::Range;
use std::time::Duration;

use fairwire_sched::{ClassId, Dropped, Nanos, Packet, Scheduler, Tree};

use crate::Error;
use crate::meter::{Meter, Quota};
use crate::shares::Shares;
use crate::workload::{Arrivals, BURST};

/// A scheduler with a population in it.
pub struct Circuit<A, C> {
    scheduler: Scheduler<u32>,
    arrivals: A,
    clock: C,
    population: u32,
    dropped: Vec<Dropped<u32>>,
}

impl<A: Arrivals, C: FnMut() -> Nanos> Circuit<A, C> {
    /// Spreads `population` packets over the classes in `leaves`.
    pub fn new(
        tree: &Tree,
        leaves: Range<u32>,
        population: u32,
        mut arrivals: A,
        mut clock: C,
    ) -> Result<Self, Error> {
        let (mut scheduler, mut dropped) = (Scheduler::new(tree)?, Vec::new());
        let packets = (0..population).zip(leaves.cycle()).map(|(handle, leaf)| {
            let (class, len) = arrivals.next(ClassId(leaf));
            Packet::new(handle, class, len)
        });
        scheduler.enqueue(clock(), packets, &mut dropped);
        Ok(Self {
            scheduler,
            arrivals,
            clock,
            population,
            dropped,
        })
    }

    /// Dequeues a burst and enqueues it again, for `duration`. Returns millions of packets a second.
    pub fn time(&mut self, duration: Duration, quota: Quota) -> f64 {
        let Self {
            scheduler,
            arrivals,
            clock,
            dropped,
            ..
        } = self;
        let mut burst = [(0, ClassId(0)); BURST];
        let mut meter = Meter::start_or_count(duration, quota, 0);
        let mut total = 0;
        while meter.running(total) {
            let now = clock();
            let mut places = burst.iter_mut();
            let sent = scheduler.dequeue(now, BURST, dropped, move |packet| {
                if let Some(place) = places.next() {
                    *place = (packet.handle, packet.class);
                }
            });
            let again = burst[..sent].iter().map(|&(handle, last)| {
                let (class, len) = arrivals.next(last);
                Packet::new(handle, class, len)
            });
            scheduler.enqueue(now, again, dropped);
            total += sent as u64;
        }
        meter.mpps()
    }

    /// Moves the population into a few of a flat tree's flows and keeps it there. Returns the
    /// worst relative error of a flow's share, and fails if that is over 0.5%.
    pub fn check_shares(&mut self, tree: &Tree) -> Result<f64, Error> {
        let mut shares = Shares::new(tree);
        let mut burst = Vec::with_capacity(self.population as usize);
        while !self.scheduler.is_empty() {
            self.scheduler
                .dequeue((self.clock)(), usize::MAX, &mut self.dropped, |packet| {
                    burst.push((packet.handle, shares.rival(packet.handle)));
                });
        }
        loop {
            let now = (self.clock)();
            let again = burst
                .drain(..)
                .map(|(handle, class)| Packet::new(handle, class, self.arrivals.next(class).1));
            self.scheduler.enqueue(now, again, &mut self.dropped);
            if shares.has_enough() {
                break;
            }
            // Few at a time, so that no flow runs dry.
            self.scheduler.dequeue(now, 8, &mut self.dropped, |packet| {
                shares.count(packet.class, packet.len);
                burst.push((packet.handle, packet.class));
            });
        }
        shares.worst_error()
    }

    /// Fails unless nothing was dropped and the scheduler holds each packet once.
    pub fn finish(self) -> Result<(), Error> {
        let mut handles = Vec::new();
        self.scheduler.drain(|packet| handles.push(packet.handle));
        handles.sort_unstable();
        if !self.dropped.is_empty() || !handles.into_iter().eq(0..self.population) {
            return Err("packets were dropped, lost or doubled".into());
        }
        Ok(())
    }
}

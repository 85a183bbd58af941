//! A queue, with all that the threads share about it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::control::{Controller, Plan, Ring, Turn};
use crate::stats::Counters;
use crate::{Guard, Polled, Queue, Settings, Stats, TryLock, clock};

/// The value of `overdue` while no backup is wanted.
const NEVER: u64 = u64::MAX;

pub(crate) struct Station<Q> {
    lock: TryLock<Desk<Q>>,
    pub wakers: Vec<OwnedFd>,
    counters: Counters,
    /// The thread that took the last turn. It and the next two are written only under the lock.
    server: AtomicUsize,
    /// When a backup should step in, if no turn has been taken by then.
    overdue: AtomicU64,
    /// How long the ring lasts at the present rate.
    lasts: AtomicU64,
}

struct Desk<Q> {
    queue: Q,
    controller: Controller,
}

/// A thread's claim to a turn.
pub(crate) struct Visit {
    pub thread: usize,
    pub start: u64,
    /// When to move on even if the queue is not drained, so that it starves no other.
    pub limit: u64,
    pub woken: bool,
}

impl<Q: Queue> Station<Q> {
    pub fn new(queue: Q, settings: &Settings, threads: usize) -> io::Result<Self> {
        let wakers = (queue.wakers().iter())
            .map(|waker| waker.try_clone_to_owned())
            .collect::<io::Result<Vec<_>>>()?;
        let ring = Ring {
            capacity: queue.capacity(),
            peak_rate: queue.peak_rate(),
            wakes: !wakers.is_empty(),
        };
        let controller = Controller::new(settings, threads, ring);
        Ok(Self {
            lock: TryLock::new(Desk { queue, controller }),
            wakers,
            counters: Counters::default(),
            server: AtomicUsize::new(usize::MAX),
            overdue: AtomicU64::new(NEVER),
            lasts: AtomicU64::new(NEVER),
        })
    }

    /// Races for the queue and, on winning, takes a turn. Returns the plan and the turn's end.
    pub fn serve(&self, visit: &Visit) -> Option<(Plan, u64)> {
        self.race().map(|mut desk| self.turn(&mut desk, visit))
    }

    /// Takes a turn in place of a primary that is late.
    pub fn cover(&self, visit: &Visit) -> Option<(Plan, u64)> {
        let wanted = || match self.overdue.load(Relaxed) {
            NEVER => false,
            overdue => visit.start >= overdue || self.server.load(Relaxed) == visit.thread,
        };
        let mut desk = wanted().then(|| self.race())??;
        // The primary may have come and blocked meanwhile. It would not learn of a deadline that a
        // turn now left behind.
        wanted().then(|| self.turn(&mut desk, visit))
    }

    /// How long the ring lasts, if a backup should watch it.
    pub fn at_risk(&self) -> Option<u64> {
        (self.overdue.load(Relaxed) != NEVER).then(|| self.lasts.load(Relaxed))
    }

    /// Readies the queue's wake-up. False if the thread must not block.
    pub fn arm(&self) -> bool {
        self.race().is_some_and(|mut desk| desk.queue.arm())
    }

    pub fn stats(&self) -> Stats {
        self.counters.read()
    }

    pub fn into_queue(self) -> Q {
        self.lock.into_inner().queue
    }

    fn race(&self) -> Option<Guard<'_, Desk<Q>>> {
        let desk = self.lock.try_lock();
        if desk.is_none() {
            self.counters.record_failed_lock();
        }
        desk
    }

    fn turn(&self, desk: &mut Desk<Q>, visit: &Visit) -> (Plan, u64) {
        // Another thread may have taken a turn since this one read the clock, and the queue's time
        // must never run backwards.
        let start = visit.start.max(desk.controller.left());
        let (mut now, mut packets) = (start, 0);
        let more = loop {
            let polled = desk.queue.poll(now);
            packets += polled.packets;
            now = clock::now();
            if !polled.more || now >= visit.limit {
                break polled.more;
            }
        };
        let turn = Turn {
            start,
            end: now,
            polled: Polled { packets, more },
            deadline: desk.queue.deadline(),
            woken: visit.woken,
        };
        let vacation = desk.controller.vacation(start);
        let plan = desk.controller.plan(&turn);
        self.counters.record(&turn, vacation, &desk.controller);

        let lasts = desk.controller.at_risk();
        let overdue = match plan {
            Plan::Poll | Plan::Sleep(_) if lasts.is_some() => now + 2 * desk.controller.timeout(),
            _ => NEVER,
        };
        self.server.store(visit.thread, Relaxed);
        self.lasts.store(lasts.unwrap_or(NEVER), Relaxed);
        self.overdue.store(overdue, Relaxed);
        (plan, now)
    }
}

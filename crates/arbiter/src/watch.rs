//! Who runs the next scan: the arbiter's thread, or a client while that thread sleeps.
//!
//! | the thread, before it sleeps | a parked client, after it sends |
//! |---|---|
//! | parks every client, and scans | rings the doorbell |
//! | sets `asleep` | fence |
//! | fence | if `asleep`: scans, or if it loses the try-lock, wakes the thread |
//! | stays awake if the doorbell is ringing | |
//!
//! So each ring is seen by the thread, or its client sees `asleep`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed, SeqCst};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicBool, fence};

use fairwire_mailbox::ReadLimit;
use fairwire_metronome::{Event, Polled, Queue, TryLock};
use fairwire_sched::Nanos;
#[cfg(loom)]
use loom::sync::atomic::{AtomicBool, fence};

use crate::lobby::Attendant;
use crate::roster::Polling;
use crate::{Arbiter, Clients, READ_INTERVAL, Sink};

/// Clients that scan this many times in a row, and spend longer scanning than not, wake the thread.
const BUSY_STREAK: u32 = 64;

/// What the try-lock guards.
pub(crate) struct Desk<S> {
    pub arbiter: Arbiter,
    pub sink: S,
    /// When the thread will be back unless it is woken.
    alarm: Option<Nanos>,
    /// When the last scan by a client ended, and how many have come close together.
    streak: (u64, u32),
}

impl<S: Sink> Desk<S> {
    /// When a scan is next due. A sink with no room may have work of its own to finish.
    pub fn due(&mut self, now: u64) -> Option<Nanos> {
        if self.sink.room() == 0 || self.sink.is_jammed() {
            return Some(Nanos(now));
        }
        self.arbiter.next_departure()
    }
}

/// Works at the desk, unless the arbiter has stopped. A panic leaves the scan half done, so it stops
/// the arbiter: the clients find it closed, and whoever waits for it wakes.
#[inline]
fn work_at<S, T>(desk: &mut Option<Desk<S>>, work: impl FnOnce(&mut Desk<S>) -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(|| desk.as_mut().map(work))).unwrap_or_else(|panic| {
        *desk = None;
        resume_unwind(panic)
    })
}

/// What the thread and the clients share.
pub(crate) struct Watch<S> {
    /// Empty once the arbiter has stopped.
    pub desk: TryLock<Option<Desk<S>>>,
    asleep: AtomicBool,
    /// Set by whoever wakes the thread, so that the next callers need no system call.
    called: AtomicBool,
    event: Event,
    clock: fn() -> u64,
}

impl<S: Sink + Send + 'static> Watch<S> {
    /// Returns the thread's side. After the last request, it spins for `spin` nanoseconds.
    pub fn post(arbiter: Arbiter, sink: S, spin: u64, clock: fn() -> u64) -> io::Result<Sentry<S>> {
        let clients = arbiter.clients();
        let watch = Arc::new(Self {
            desk: TryLock::new(Some(Desk {
                arbiter,
                sink,
                alarm: None,
                streak: (0, 0),
            })),
            asleep: AtomicBool::new(false),
            called: AtomicBool::new(false),
            event: Event::new()?,
            clock,
        });
        clients.0.attendant.get_or_init(|| watch.clone());
        Ok(Sentry {
            watch,
            clients,
            limit: ReadLimit::new(READ_INTERVAL),
            behind: false,
            spin,
            spin_until: clock().saturating_add(spin),
            deadline: None,
        })
    }
}

impl<S: Sink> Watch<S> {
    /// Scans in a client's thread, and returns whether that leaves work for the arbiter's.
    fn stand_in(&self, desk: &mut Desk<S>) -> bool {
        let start = (self.clock)();
        (desk.arbiter).scan_and(Polling::Stop, Nanos(start), &mut desk.sink);
        let (end, (last_end, streak)) = ((self.clock)(), desk.streak);
        let is_close = start.saturating_sub(last_end) < end - start;
        desk.streak = (end, if is_close { streak + 1 } else { 0 } % BUSY_STREAK);
        let due = desk.due(end);
        due.is_some_and(|due| desk.alarm.is_none_or(|alarm| due < alarm))
            || desk.arbiter.active_clients() > 0
            || is_close && streak + 1 == BUSY_STREAK
    }

    fn wake(&self) {
        if !self.called.swap(true, AcqRel) {
            self.event.raise();
        }
    }
}

impl<S: Sink + Send> Attendant for Watch<S> {
    fn summon(&self) {
        fence(SeqCst);
        if !self.asleep.load(Relaxed) {
            return;
        }
        let needs_thread = match self.desk.try_lock() {
            Some(mut desk) => work_at(&mut desk, |desk| self.stand_in(desk)) == Some(true),
            None => true,
        };
        if needs_thread {
            self.wake();
        }
    }
}

/// The arbiter as a queue for Metronome's thread to drive.
pub(crate) struct Sentry<S> {
    pub watch: Arc<Watch<S>>,
    pub clients: Clients,
    limit: ReadLimit,
    /// The last scan stopped with packets due, so the next need not wait for the read limit.
    behind: bool,
    spin: u64,
    spin_until: u64,
    deadline: Option<u64>,
}

impl<S: Sink + Send> Queue for Sentry<S> {
    fn poll(&mut self, now: u64) -> Polled {
        let watch = &*self.watch;
        let now = if self.behind {
            now
        } else {
            self.limit.wait(watch.clock)
        };
        if watch.asleep.load(Relaxed) {
            watch.asleep.store(false, Relaxed);
        }
        if watch.called.load(Relaxed) && watch.called.swap(false, AcqRel) {
            self.spin_until = now.saturating_add(self.spin);
        }
        let Some(mut guard) = watch.desk.try_lock() else {
            // A client is finishing a scan.
            return Polled {
                packets: 0,
                more: true,
            };
        };
        let polling = if now < self.spin_until {
            Polling::Continue
        } else {
            Polling::Stop
        };
        self.deadline = None;
        let turn = |desk: &mut Desk<S>| {
            let scan = (desk.arbiter).scan_and(polling, Nanos(now), &mut desk.sink);
            if scan.collected > 0 {
                self.spin_until = now.saturating_add(self.spin);
            }
            desk.alarm = desk.due(now);
            self.deadline = desk.alarm.map(|alarm| alarm.0);
            let is_jammed = desk.sink.is_jammed();
            let is_paused = is_jammed || desk.sink.room() == 0;
            self.behind = !is_paused && self.deadline.is_some_and(|due| due <= now);
            let mut more = self.behind || polling == Polling::Continue || now < self.spin_until;
            // A jammed sink leaves mailboxes unread, and the deadline brings the thread back to them.
            if !more && !is_jammed {
                watch.asleep.store(true, Relaxed);
                fence(SeqCst);
                more = desk.arbiter.active_clients() > 0 || self.clients.0.doorbell.is_ringing();
            }
            Polled {
                packets: scan.collected,
                more,
            }
        };
        work_at(&mut guard, turn).unwrap_or_default()
    }

    fn deadline(&self) -> Option<u64> {
        self.deadline
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.watch.event.as_fd()]
    }

    fn arm(&mut self) -> bool {
        self.watch.event.clear();
        // Unlike a load, this can't miss the call whose event has just been cleared.
        !self.watch.called.fetch_or(false, AcqRel)
    }
}

#[cfg(all(test, loom))]
mod models;

//! What a thread does in one poll: receive, schedule and send.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::{io, thread};

use fairwire_buffer::Frame;
use fairwire_config::Direction;
use fairwire_metronome::{Guard, Polled, Queue, TryLock, clock};
use fairwire_port::Port;
use fairwire_sched::Nanos;

use super::Error;
use super::bell::Bell;
use super::errand::Tray;
use super::pulse::Pulse;
use crate::lane::{Intake, Outlet};

/// Frames in one call of `receive`.
const BURST: usize = 32;

/// A poll stops receiving after this many frames or bytes, and then sends the port's
/// [burst](Port::burst).
const RECEIVE_FRAMES: usize = 256;
const RECEIVE_BYTES: usize = 1 << 20;
/// In place of that, if the port can send more than that at once. So many short frames still take
/// the scheduler's bypass.
const FAST_FRAMES: usize = 128;

/// Sending this many bytes takes about a vacation, so more will have come by then. A sleep on top
/// would leave TCP waiting while a core is idle.
const BULK: usize = 200 << 10;

/// How soon to try again after a port refused frames, in nanoseconds.
const RETRY: u64 = 20_000;

/// One direction, as all its relays share it.
pub(super) struct Way {
    pub direction: Direction,
    pub from: Arc<dyn Port>,
    pub to: Arc<dyn Port>,
    pub outlet: TryLock<Outlet>,
    /// Takes the first failure, for the shaper to report.
    pub faults: SyncSender<Error>,
    /// Those of the relays that have a leg in it.
    pub bells: Vec<Arc<Bell>>,
    pub tray: Tray,
}

impl Way {
    /// Has each of its legs scan soon.
    pub fn ring(&self) {
        self.bells.iter().for_each(|bell| _ = bell.ring());
    }

    /// Waits for a turn at the outlet, which no relay holds for longer than a batch.
    pub fn lock(&self) -> Guard<'_, Outlet> {
        loop {
            match self.outlet.try_lock() {
                Some(outlet) => return outlet,
                None => thread::yield_now(),
            }
        }
    }
}

/// A relay's part in one direction.
pub(super) struct Leg {
    way: Arc<Way>,
    /// The receive queues that it serves, in the order of their next turns.
    queues: Vec<usize>,
    intake: Intake,
    frames: Vec<Frame>,
    /// How many frames one poll receives.
    most_frames: usize,
    /// When it next needs the outlet, if nothing arrives. Whoever scanned last knows best.
    due: Option<u64>,
    pulse: Option<Pulse>,
    /// If it looks after the way's clients in other processes: how soon to read busy ones again.
    pace: Option<u64>,
    /// What its scans have found in mailboxes since the last poll, if it does.
    collected: usize,
}

impl Leg {
    pub fn new(way: Arc<Way>, queues: Vec<usize>, intake: Intake) -> Self {
        Self {
            pulse: Pulse::start(&way.from, &queues, clock::now()),
            most_frames: match way.to.burst() > RECEIVE_FRAMES {
                true => FAST_FRAMES,
                false => RECEIVE_FRAMES,
            },
            way,
            queues,
            intake,
            frames: Vec::with_capacity(BURST),
            due: None,
            pace: None,
            collected: 0,
        }
    }

    /// Keeps scanning, `pace` nanoseconds apart, for as long as any client sends without calling.
    pub fn host(&mut self, pace: u64) {
        self.pace = Some(pace);
    }

    /// Beats for the port. After a lapse, it first drops all that the kernel's traffic has overtaken.
    #[inline]
    fn keep_alive(&mut self, now: u64) {
        if self.has_lapsed(now) {
            self.recover();
        } else if let Some(pulse) = &mut self.pulse {
            pulse.beat(now);
        }
    }

    fn has_lapsed(&self, now: u64) -> bool {
        self.pulse.as_ref().is_some_and(|it| it.has_lapsed(now))
    }

    #[cold]
    fn recover(&mut self) {
        // The kernel adds nothing to the rings until the next beat.
        loop {
            let received = self.receive(clock::now());
            let (mut outlet, now) = (self.way.lock(), Nanos(clock::now()));
            outlet.scan_with(now, &mut self.intake, 0);
            outlet.discard_backlog(now);
            if !self.or_report(received).more && !self.intake.is_holding() {
                break;
            }
        }
        if let Some(pulse) = &mut self.pulse {
            pulse.resume(self.way.direction, clock::now());
        }
    }

    fn receive(&mut self, now: u64) -> io::Result<Polled> {
        let (mut packets, mut bytes) = (0, 0);
        // Frames wait only behind a full mailbox.
        if self.intake.waiting() > 0 {
            return Ok(Polled {
                packets,
                more: true,
            });
        }
        for (served, &queue) in self.queues.iter().enumerate() {
            loop {
                let cache = self.intake.cache();
                let count = self
                    .way
                    .from
                    .receive(queue, cache, &mut self.frames, BURST)?;
                packets += count;
                for frame in &mut self.frames {
                    frame.set_stamp(now);
                    bytes += frame.len();
                }
                self.intake.accept(Nanos(now), &mut self.frames);
                if self.intake.waiting() >= self.most_frames || bytes >= RECEIVE_BYTES {
                    self.queues.rotate_left(served + 1);
                    return Ok(Polled {
                        packets,
                        more: true,
                    });
                }
                if count < BURST {
                    break;
                }
            }
        }
        Ok(Polled {
            packets,
            more: bytes >= BULK,
        })
    }

    /// Schedules and sends, if there is reason to. True if more frames are due already.
    fn send(&mut self, now: u64) -> io::Result<bool> {
        if self.intake.waiting() == 0 && self.due.is_none_or(|due| due > now) {
            return Ok(false);
        }
        let Some(mut outlet) = self.way.outlet.try_lock() else {
            // The holder may have scanned already, so this leg owes a scan of its own.
            self.intake.post();
            self.due = Some(now);
            return Ok(false);
        };
        // Read under the lock, so that the lane's time never runs backwards.
        let mut now = clock::now();
        if self.has_lapsed(now) {
            return Ok(true);
        }
        let port = &*self.way.to;
        let entered = outlet.entered() + self.intake.waiting() as u64;
        if self.intake.waiting() >= BURST && !outlet.is_moving() {
            // On a fast link they fall due while they are queued, and need not wait for the next poll.
            outlet.scan_with(Nanos(now), &mut self.intake, 0);
            now = clock::now();
        }
        outlet.scan_with(Nanos(now), &mut self.intake, port.burst());
        outlet.send(port, 0)?;
        let has_errand = self.way.tray.serve(&mut outlet);
        let next = outlet.next_departure().map(|next| next.0);
        self.due = if has_errand {
            Some(now)
        } else if !outlet.ready().is_empty() {
            Some(now + RETRY)
        } else if !port.is_flushed(0) || next.is_none() && self.intake.is_holding() {
            Some(next.unwrap_or(u64::MAX).min(now + RETRY))
        } else {
            next
        };
        if let Some(pace) = self.pace {
            self.collected = outlet.entered().saturating_sub(entered) as usize;
            if outlet.is_polling() {
                let look = if self.collected < BURST {
                    now + pace
                } else {
                    now
                };
                self.due = Some(self.due.map_or(look, |due| due.min(look)));
            }
        }
        Ok(self.due.is_some_and(|due| due <= now))
    }

    fn or_report<T: Default>(&self, result: io::Result<T>) -> T {
        result.unwrap_or_else(|cause| {
            let direction = self.way.direction;
            let _ = self.way.faults.try_send(Error::Io { direction, cause });
            T::default()
        })
    }
}

/// Some receive queues of one port or both: the unit that a thread holds.
pub(super) struct Relay {
    pub legs: Vec<Leg>,
    pub bell: Arc<Bell>,
}

impl Relay {
    /// Takes in what the rings hold, but no more than one ringful under a flood.
    pub fn empty_rings(&mut self) {
        for leg in &mut self.legs {
            leg.keep_alive(clock::now());
            leg.pulse = None;
            // Clients that have just been closed may have left frames.
            leg.due = leg.pace.map(|_| 0).or(leg.due);
            let mut left = leg.queues.len() * leg.way.from.descriptors();
            while left > 0 {
                let now = clock::now();
                let (received, sent) = (leg.receive(now), leg.send(now));
                let polled = leg.or_report(received);
                leg.or_report(sent);
                left = if polled.more {
                    left.saturating_sub(polled.packets.max(1))
                } else {
                    0
                };
            }
        }
    }

    /// Sends what is due, and receives nothing.
    pub fn drain(&mut self, now: u64) {
        for leg in &mut self.legs {
            let sent = leg.send(now);
            leg.or_report(sent);
        }
    }

    fn queues(&self) -> impl Iterator<Item = (&dyn Port, usize)> {
        let legs = self.legs.iter();
        legs.flat_map(|leg| leg.queues.iter().map(|&queue| (&*leg.way.from, queue)))
    }
}

impl Queue for Relay {
    fn poll(&mut self, now: u64) -> Polled {
        if self.bell.answer() {
            self.legs.iter_mut().for_each(|leg| leg.due = Some(now));
        }
        let mut all = Polled::default();
        for leg in &mut self.legs {
            leg.keep_alive(now);
            let (received, sent) = (leg.receive(now), leg.send(now));
            let polled = leg.or_report(received);
            all.packets += polled.packets + std::mem::take(&mut leg.collected);
            all.more |= leg.or_report(sent) || polled.more;
        }
        all
    }

    fn deadline(&self) -> Option<u64> {
        let times = |leg: &Leg| [leg.due, leg.pulse.as_ref().map(Pulse::due)];
        self.legs.iter().flat_map(times).flatten().min()
    }

    fn capacity(&self) -> Option<usize> {
        self.queues().map(|(port, _)| port.descriptors()).min()
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        let wakers = self.queues().map(|(port, queue)| port.wake_fd(queue));
        let wakers = wakers.chain([Some(self.bell.as_fd())]);
        wakers.collect::<Option<_>>().unwrap_or_default()
    }

    fn arm(&mut self) -> bool {
        self.queues().all(|(port, queue)| port.arm(queue))
    }
}

//! The loop of one thread.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::clock::{self, nanos};
use crate::control::Plan;
use crate::station::{Station, Visit};
use crate::timer::{Tandem, Timer};
use crate::{Event, Queue, Settings, Wait, sys};

/// The longest that a round of busy queues may take, whatever the latency.
const LONGEST_ROUND: u64 = 100_000;

/// Shorter than the kernel's default time slice, so that a neighbour can't hold up a wake-up for the
/// rest of its own, and longer than most busy periods.
const SLICE: u64 = 300_000;

/// What the threads of one runner share.
pub(crate) struct Crew<Q> {
    pub stations: Vec<Station<Q>>,
    settings: Settings,
    threads: usize,
    /// One for each primary, or none.
    tandems: Vec<Tandem>,
    stop: Flag,
    /// Raised while backups are wanted, so that they cost nothing otherwise.
    alert: Flag,
}

/// A flag that threads can block on.
struct Flag {
    raised: AtomicBool,
    event: Event,
}

impl Flag {
    fn new() -> io::Result<Self> {
        Ok(Self {
            raised: AtomicBool::new(false),
            event: Event::new()?,
        })
    }

    fn is_raised(&self) -> bool {
        self.raised.load(Relaxed)
    }

    fn raise(&self) {
        if !self.is_raised() {
            self.raised.store(true, Relaxed);
            self.event.raise();
        }
    }

    /// A `raise` that races with this may be lost, so it must be repeated while its cause lasts.
    fn lower(&self) {
        self.event.clear();
        self.raised.store(false, Relaxed);
    }

    fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.event, PollFlags::IN)
    }
}

impl<Q> Crew<Q> {
    pub fn new(stations: Vec<Station<Q>>, settings: &Settings, threads: usize) -> io::Result<Self> {
        // A timer with a descriptor has no slack.
        let is_precise = settings.timer_slack == Duration::from_nanos(1);
        let primaries = match settings.wait {
            Wait::Adaptive if is_precise => threads.min(stations.len()),
            _ => 0,
        };
        Ok(Self {
            tandems: (0..primaries)
                .map(|_| Tandem::new())
                .collect::<Result<_, _>>()?,
            stations,
            settings: settings.clone(),
            threads,
            stop: Flag::new()?,
            alert: Flag::new()?,
        })
    }

    pub fn stop(&self) {
        self.stop.raise();
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_raised()
    }
}

impl<Q: Queue> Crew<Q> {
    /// Runs thread number `thread` until the stop.
    pub fn work(&self, thread: usize) {
        clock::set_timer_slack(self.settings.timer_slack);
        if self.settings.wait == Wait::Adaptive {
            sys::request_slice(SLICE);
        }
        if self.settings.wait == Wait::Metronome {
            self.race(thread);
        } else if thread < self.stations.len() {
            self.lead(thread);
        } else {
            self.back_up(thread);
        }
    }

    /// The paper's loop: primary after winning any queue, and backup after winning none.
    fn race(&self, thread: usize) {
        while !self.is_stopped() {
            let mut now = clock::now();
            let mut due = None;
            for station in &self.stations {
                let visit = self.visit(thread, now, self.stations.len(), false);
                if let Some((plan, end)) = station.serve(&visit) {
                    now = end;
                    due = earliest(due, Some(return_time(plan)));
                }
            }
            let due = due.unwrap_or(now + nanos(self.settings.long_timeout));
            if due > now {
                clock::sleep_until(due);
            }
        }
    }

    /// The loop of the one primary of some queues. Evenly spaced turns by one thread give a lower mean
    /// delay than as many turns by several at random.
    fn lead(&self, thread: usize) {
        let own: Vec<_> = self
            .stations
            .iter()
            .skip(thread)
            .step_by(self.threads)
            .collect();
        let wakers = own.iter().flat_map(|station| &station.wakers);
        let mut wakers: Vec<_> = wakers.map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        wakers.push(self.stop.poll_fd());
        let has_backups = self.threads > self.stations.len();
        let mut timer = Timer::new(self.tandems.get(thread));
        let mut blocked = false;
        while !self.is_stopped() {
            let mut now = timer.wake();
            let (mut due, mut until, mut may_block) = (u64::MAX, None, true);
            let mut events = wakers.iter().map(|fd| blocked && !fd.revents().is_empty());
            for station in &own {
                let woken = events
                    .by_ref()
                    .take(station.wakers.len())
                    .filter(|&e| e)
                    .count()
                    > 0;
                let retry = (Plan::Sleep(now + nanos(self.settings.latency)), now);
                let visit = self.visit(thread, now, own.len(), woken);
                let (plan, end) = station.serve(&visit).unwrap_or(retry);
                (now, due) = (end, due.min(return_time(plan)));
                match plan {
                    Plan::Block { until: limit, .. } => until = earliest(until, limit),
                    _ => may_block = false,
                }
                if has_backups && station.at_risk().is_some() {
                    self.alert.raise();
                }
            }
            blocked = may_block && own.iter().all(|station| station.arm());
            if blocked {
                block(&mut wakers, now, until);
            } else if !may_block {
                timer.sleep(now, due);
            }
        }
    }

    /// The loop of a backup, which stands in for a late primary until that one is back.
    fn back_up(&self, thread: usize) {
        let mut timer = Timer::default();
        let mut wakers = [self.alert.poll_fd(), self.stop.poll_fd()];
        while !self.is_stopped() {
            let mut now = timer.wake();
            let mut due = None;
            for station in &self.stations {
                let visit = self.visit(thread, now, self.stations.len(), false);
                if let Some((plan, end)) = station.cover(&visit) {
                    now = end;
                    due = earliest(due, Some(return_time(plan)));
                }
                let long = nanos(self.settings.long_timeout);
                let watch = station.at_risk().map(|lasts| now + lasts.min(long));
                due = earliest(due, watch);
            }
            match due {
                Some(due) => timer.sleep(now, due),
                None => {
                    self.alert.lower();
                    block(&mut wakers, now, None);
                }
            }
        }
    }

    fn visit(&self, thread: usize, start: u64, queues: usize, woken: bool) -> Visit {
        let round = nanos(self.settings.latency).min(LONGEST_ROUND);
        Visit {
            thread,
            start,
            limit: start + round / queues as u64,
            woken,
        }
    }
}

/// Waits for a waker, or until a deadline. It makes no allowance for overshoot, as a thread that came
/// early for the deadline would have to wait again.
fn block(wakers: &mut [PollFd<'_>], now: u64, until: Option<u64>) {
    let left = until.map(|until| until.saturating_sub(now));
    // The kernel lets the timeout of `poll` run over by a thousandth of itself.
    let timeout = left.map(|left| clock::to_timespec(left - left / 1000));
    // A signal or a failure only brings the next turn forward.
    let _ = poll(wakers, timeout.as_ref());
}

/// When a thread that does not block comes back.
fn return_time(plan: Plan) -> u64 {
    match plan {
        Plan::Poll => 0,
        Plan::Sleep(due) | Plan::Block { unblocked: due, .. } => due,
    }
}

fn earliest(a: Option<u64>, b: Option<u64>) -> Option<u64> {
    a.into_iter().chain(b).min()
}

//! One thread's sleeps.

use std::hint::spin_loop;
use std::io;
use std::os::fd::OwnedFd;

use rustix::io::retry_on_intr;
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};
use rustix::time::{timerfd_create, timerfd_settime};

use crate::clock::{self, to_timespec};
use crate::control::{Beat, Cadence, Overshoot};

/// Two timers that take turns, so that one can be set while the other runs.
pub(crate) struct Tandem([OwnedFd; 2]);

impl Tandem {
    pub fn new() -> io::Result<Self> {
        let timer = || timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        Ok(Self([timer()?, timer()?]))
    }

    /// Sleeps on timer number `turn`, and sets the other for the next beat.
    fn sleep(&self, turn: usize, beat: Beat) -> io::Result<()> {
        let set = |timer, time| {
            let once = Itimerspec {
                it_interval: to_timespec(0),
                it_value: to_timespec(time),
            };
            timerfd_settime(timer, TimerfdTimerFlags::ABSTIME, &once)
        };
        if !beat.is_set {
            set(&self.0[turn], beat.alarm)?;
        }
        if let Some(next) = beat.next {
            set(&self.0[turn ^ 1], next)?;
        }
        retry_on_intr(|| rustix::io::read(&self.0[turn], &mut [0; 8]))?;
        Ok(())
    }
}

/// Waits so as to be back on time, allowing for the overshoot that it measures.
#[derive(Default)]
pub(crate) struct Timer<'a> {
    overshoot: Overshoot,
    alarm: Option<u64>,
    /// Without it, each sleep sets a timer of its own.
    tandem: Option<&'a Tandem>,
    cadence: Cadence,
    turn: usize,
}

impl<'a> Timer<'a> {
    pub fn new(tandem: Option<&'a Tandem>) -> Self {
        Self {
            tandem,
            ..Self::default()
        }
    }

    /// The time now, at the end of a wait.
    pub fn wake(&mut self) -> u64 {
        let now = clock::now();
        if let Some(alarm) = self.alarm.take() {
            self.overshoot.record(alarm, now);
        }
        now
    }

    pub fn sleep(&mut self, now: u64, due: u64) {
        if due <= now {
            return;
        }
        self.alarm = self.overshoot.alarm(now, due);
        match (self.alarm, self.tandem) {
            (Some(wanted), Some(tandem)) => {
                let beat = self.cadence.beat(now, wanted);
                (self.alarm, self.turn) = (Some(beat.alarm), self.turn ^ 1);
                // Only a sandbox can refuse the calls.
                self.tandem = tandem.sleep(self.turn, beat).ok().map(|()| tandem);
            }
            (Some(alarm), None) => clock::sleep_until(alarm),
            (None, _) => {
                while clock::now() < due {
                    spin_loop();
                }
            }
        }
    }
}

//! Metronome's loop.

use std::ffi::{c_char, c_int};
use std::time::Duration;

use fairwire_metronome::clock::nanos;
use fairwire_metronome::{Runner, Settings};

use crate::pointer::{array, choice, cradle, given, one, place};
use crate::queue::{Foreign, fairwire_queue};
use crate::status::{FAIRWIRE_ERROR_INTERNAL, FAIRWIRE_ERROR_NOT_FOUND, Failure, call};

/// How a runner waits, and where its threads run.
#[repr(C)]
pub struct fairwire_settings {
    /// "adaptive" (the default), "metronome", "busy" or "block".
    pub wait: *const c_char,
    /// How long a queue is left alone between busy periods: 1 us to 100 ms, by default 100 us.
    pub latency: u64,
    /// How long a backup thread sleeps: 1 us to 100 ms, by default 500 us.
    pub long_timeout: u64,
    /// How many threads serve all the queues, up to 1,024. By default one a queue and a backup, as
    /// far as the CPUs go.
    pub threads: usize,
    /// The CPUs to pin the threads to, in turn. The caller must be allowed to run on each.
    pub cpus: *const usize,
    /// How many there are.
    pub cpu_count: usize,
}

/// What has happened at one queue since the start.
#[repr(C)]
pub struct fairwire_stats {
    /// Packets that polls found.
    pub packets: u64,
    /// Races for the queue that were won.
    pub turns: u64,
    /// Races that were lost.
    pub failed_locks: u64,
    /// Turns that a waker began.
    pub wakeups: u64,
    /// Pauses between turns that have ended.
    pub vacations: u64,
    /// Their total length.
    pub vacation: u64,
    /// The total length of the turns.
    pub busy: u64,
    /// The present length of a sleep.
    pub timeout: u64,
    /// The present estimate of the load, from 0 to 1.
    pub load: f64,
}

/// Threads that poll a set of queues, on CPU in proportion to the load. Any threads may share it.
pub struct fairwire_runner(Runner<Foreign>);

impl fairwire_settings {
    /// Its pointers must be NULL or valid.
    unsafe fn read(&self) -> Result<Settings, Failure> {
        // SAFETY: the caller's promise.
        let (wait, cpus) = unsafe {
            (
                choice(self.wait)?,
                array(self.cpus, self.cpu_count, "cpus")?,
            )
        };
        let default = Settings::default();
        let time = |nanos, default| given(nanos).map_or(default, Duration::from_nanos);
        Ok(Settings {
            wait: wait.unwrap_or_default(),
            latency: time(self.latency, default.latency),
            long_timeout: time(self.long_timeout, default.long_timeout),
            threads: given(self.threads),
            cpus: cpus.to_vec(),
            ..default
        })
    }
}

/// Starts serving `count` queues, which it copies. `settings` may be NULL. The threads inherit the
/// caller's CPUs, namespaces and signal mask.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_runner_start(
    queues: *const fairwire_queue,
    count: usize,
    settings: *const fairwire_settings,
    runner: *mut *mut fairwire_runner,
) -> c_int {
    // SAFETY: the crate's contract, and that of `fairwire_queue`.
    call(|| unsafe {
        let made = cradle(runner, "runner")?;
        let settings = settings.as_ref().map(|it| it.read()).transpose()?;
        let queues = (array(queues, count, "queues")?.iter().enumerate())
            .map(|(index, queue)| Foreign::new(index, queue))
            .collect::<Result<_, _>>()?;
        let runner = Runner::start(queues, &settings.unwrap_or_default())?;
        *made = Box::into_raw(Box::new(fairwire_runner(runner)));
        Ok(0)
    })
}

/// Waits for the turns under way to end, and frees the runner. No function of a queue is called
/// after it returns. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_runner_stop(runner: *mut fairwire_runner) -> c_int {
    call(|| {
        if !runner.is_null() {
            // SAFETY: `fairwire_runner_start` boxed it, and the caller gives it up.
            unsafe { Box::from_raw(runner) }.0.stop();
        }
        Ok(0)
    })
}

/// Reads the counters of the queue at `index`, without disturbing it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_runner_stats(
    runner: *const fairwire_runner,
    index: usize,
    stats: *mut fairwire_stats,
) -> c_int {
    call(|| {
        // SAFETY: the crate's contract.
        let (runner, place) = unsafe { (&one(runner, "runner")?.0, place(stats, "stats")?) };
        if !runner.is_running() {
            let message = "a bug in fairwire has stopped the runner's threads";
            return Err(Failure::new(FAIRWIRE_ERROR_INTERNAL, message));
        }
        let stats = runner.stats().get(index).copied().ok_or_else(|| {
            Failure::new(
                FAIRWIRE_ERROR_NOT_FOUND,
                format_args!("there is no queue {index}"),
            )
        })?;
        place.write(fairwire_stats {
            packets: stats.packets,
            turns: stats.turns,
            failed_locks: stats.failed_locks,
            wakeups: stats.wakeups,
            vacations: stats.vacations,
            vacation: nanos(stats.vacation),
            busy: nanos(stats.busy),
            timeout: nanos(stats.timeout),
            load: stats.load,
        });
        Ok(0)
    })
}

/// Reads how much CPU the runner's threads have used, and returns how many threads there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_runner_cpu_time(
    runner: *const fairwire_runner,
    time: *mut u64,
) -> c_int {
    call(|| {
        // SAFETY: the crate's contract.
        let (runner, place) = unsafe { (&one(runner, "runner")?.0, place(time, "time")?) };
        place.write(nanos(runner.cpu_time()));
        Ok(runner.threads())
    })
}

//! Pinning, and measurements on two cores.
//!
//! A figure from two cores depends on how far apart they are, and a hypervisor may move them at
//! any time. So a cache line is bounced between them just before and just after each run.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread;
use std::time::Instant;

use crate::Error;

const PROBE_ROUNDS: u32 = 20_000;

/// The CPUs that this thread may run on, in order. Choose them with `taskset`.
pub fn allowed() -> Result<Vec<usize>, Error> {
    Ok(fairwire_metronome::allowed_cpus()?)
}

/// Keeps the calling thread, and the threads that it starts from now on, on `cpu`.
pub fn pin(cpu: usize) -> Result<(), Error> {
    Ok(fairwire_metronome::pin(&[cpu])?)
}

/// Runs `work` in a thread pinned to the first allowed CPU.
pub fn on_one<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let cpu = allowed()?[0];
    thread::scope(|scope| join(scope.spawn(|| pin(cpu).map(|()| work()))))
}

/// Tells the second core that the first has finished.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Stop(AtomicBool);

impl Stop {
    /// Whether to finish.
    #[inline]
    pub fn requested(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// Requests the stop when dropped, so that a panic on the first core ends the second too.
struct StopOnDrop<'a>(&'a Stop);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Release);
    }
}

/// What [`on_two`] found.
#[derive(Debug)]
pub struct Pair<A, B> {
    /// The result of the first core's work.
    pub first: A,
    /// The result of the second core's work.
    pub second: B,
    /// A cache line's round trip between the cores, before and after the work.
    pub core_rtt_ns: [u64; 2],
}

/// Runs `first` and `second` side by side on the first two allowed CPUs. `second` must return
/// once its [`Stop`] is requested, which happens when `first` returns.
pub fn on_two<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce(&Stop) -> B + Send,
) -> Result<Pair<A, B>, Error> {
    let stop = Stop::default();
    let ((first, second), core_rtt_ns) = probed(|cpus| {
        let first = || {
            let _stop = StopOnDrop(&stop);
            first()
        };
        side_by_side(cpus, first, || second(&stop))
    })?;
    Ok(Pair {
        first,
        second,
        core_rtt_ns,
    })
}

/// Gives `work` the first two allowed CPUs, to place its own threads on. Returns its result, and
/// the round trip between them before and after.
pub fn probed<T>(
    work: impl FnOnce([usize; 2]) -> Result<T, Error>,
) -> Result<(T, [u64; 2]), Error> {
    let [one, two, ..] = allowed()?[..] else {
        return Err("this measurement needs two CPUs, and the process may use only one".into());
    };
    let before = round_trip(one, two)?;
    let result = work([one, two])?;
    Ok((result, [before, round_trip(one, two)?]))
}

fn side_by_side<A: Send, B: Send>(
    cpus: [usize; 2],
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> Result<(A, B), Error> {
    // Each side works even if it could not be pinned, because the other waits for it.
    thread::scope(|scope| {
        let first = scope.spawn(|| (pin(cpus[0]), first()));
        let second = scope.spawn(|| (pin(cpus[1]), second()));
        let (first, second) = (join(first), join(second));
        first.0.and(second.0).map(|()| (first.1, second.1))
    })
}

/// Waits for a thread, and passes on its panic.
pub fn join<T>(thread: thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}

/// Odd while the second core owes a reply.
#[repr(align(128))]
struct Turn(AtomicU32);

impl Turn {
    fn pass(&self, parity: u32, times: u32) {
        for _ in 0..times {
            let turn = loop {
                let turn = self.0.load(Ordering::Acquire);
                if turn % 2 == parity {
                    break turn;
                }
            };
            self.0.store(turn + 1, Ordering::Release);
        }
    }
}

/// The nanoseconds that a cache line takes from one CPU to another and back.
pub fn round_trip(one: usize, two: usize) -> Result<u64, Error> {
    let turn = Turn(AtomicU32::new(0));
    let ask = || {
        // These two passes wait for the other core to arrive, so they are not timed.
        turn.pass(0, 2);
        let start = Instant::now();
        turn.pass(0, PROBE_ROUNDS);
        (start.elapsed() / PROBE_ROUNDS).as_nanos() as u64
    };
    Ok(side_by_side([one, two], ask, || turn.pass(1, PROBE_ROUNDS + 2))?.0)
}

//! Lets other programs have the calling thread's CPU before they take one that forwards.
//!
//! The kernel counts a CPU that runs only `SCHED_IDLE` work as free, and wakes threads there.
#![allow(unsafe_code)]

use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fairwire_config::Config;
use rustix::process::{Pid, Resource, getpriority_process, getrlimit};
use rustix::thread::{CapabilitySet, capabilities, gettid};

/// Where every CPU stays busy, such work would never end. So it defers no longer than this.
const LONGEST: Duration = Duration::from_secs(1);

/// With fewer classes, the work is over before another program is likely to want a CPU.
const LONG_WORK: usize = 10_000;

/// Whether `RLIMIT_NICE` lets the calling thread leave `SCHED_IDLE` with no capability.
fn is_within_limit() -> bool {
    let limit = getrlimit(Resource::Nice).current;
    let needed = getpriority_process(None).map_or(u64::MAX, |nice| (20 - nice) as u64);
    limit.is_none_or(|limit| limit >= needed)
}

fn may_return() -> bool {
    let held = capabilities(None).map(|sets| sets.effective);
    is_within_limit() || held.is_ok_and(|held| held.contains(CapabilitySet::SYS_NICE))
}

/// Whether reloads of `config` would disturb forwarding less with `CAP_SYS_NICE`.
pub fn reload_wants_nice(config: &Config) -> bool {
    config.names.iter().len() >= LONG_WORK && !is_within_limit()
}

fn policy(thread: Pid) -> i32 {
    // SAFETY: it takes no pointer.
    unsafe { libc::sched_getscheduler(thread.as_raw_pid()) }
}

fn set_policy(thread: Pid, policy: i32) {
    // SAFETY: the parameters are integers, which the kernel only reads.
    unsafe { libc::sched_setscheduler(thread.as_raw_pid(), policy, &std::mem::zeroed()) };
}

/// Gives the thread its usual policy back when it is dropped.
pub(super) struct Deference(Option<(Sender<()>, JoinHandle<()>)>);

impl Deference {
    /// For work on so many `classes`. `None` if that is short, or the thread could not get its
    /// policy back.
    pub fn begin(classes: usize) -> Option<Self> {
        if classes < LONG_WORK || policy(gettid()) != libc::SCHED_OTHER || !may_return() {
            return None;
        }
        let (worker, (end, ended)) = (gettid(), mpsc::channel());
        let limit = thread::Builder::new().spawn(move || {
            set_policy(worker, libc::SCHED_IDLE);
            let _ = ended.recv_timeout(LONGEST);
            set_policy(worker, libc::SCHED_OTHER);
        });
        Some(Self(Some((end, limit.ok()?))))
    }
}

impl Drop for Deference {
    fn drop(&mut self) {
        if let Some((end, limit)) = self.0.take() {
            drop(end);
            let _ = limit.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use fairwire_testbed::{eventually, skip};

    use super::*;

    #[test]
    fn a_thread_gives_way_for_a_bounded_time() {
        if !may_return() {
            return skip("it needs CAP_SYS_NICE");
        }
        let worker = gettid();
        let watcher = thread::spawn(move || {
            eventually("it gives way", || policy(worker) == libc::SCHED_IDLE);
        });
        while !watcher.is_finished() {
            let _deference = Deference::begin(LONG_WORK).unwrap();
            thread::sleep(Duration::from_millis(50));
        }
        watcher.join().unwrap();
        assert_eq!(policy(worker), libc::SCHED_OTHER);

        let _deference = Deference::begin(LONG_WORK).unwrap();
        thread::sleep(LONGEST / 2);
        eventually("it comes back", || policy(worker) == libc::SCHED_OTHER);
    }
}

//! The calls that `rustix` lacks.
#![allow(unsafe_code)]

use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::Duration;

/// The CPU that a thread has used, or `None` once it has ended.
pub(crate) fn cpu_time(thread: &JoinHandle<()>) -> Option<Duration> {
    let mut clock = 0;
    // SAFETY: the borrowed handle keeps the thread from being joined or detached, so its id is valid.
    if unsafe { libc::pthread_getcpuclockid(thread.as_pthread_t() as _, &mut clock) } != 0 {
        return None;
    }
    let mut time = libc::timespec::default();
    // SAFETY: `time` is valid to write, and a clock that has gone gives an error.
    let read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    read.then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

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

/// Asks that the calling thread's time slice be `nanos` long, and leaves its policy and priority.
///
/// Since Linux 6.12 a waking thread preempts one whose slice is longer, and gets no more CPU for it.
/// Earlier kernels ignore the request, and a refusal leaves the thread as it was.
pub(crate) fn request_slice(nanos: u64) {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure is all integers, and the kernel reads or writes no more than `size` of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let read = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if read && attributes.sched_policy == libc::SCHED_OTHER as u32 {
            attributes.sched_runtime = nanos;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

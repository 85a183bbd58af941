//! The monotonic clock, and a sleep that is precise to a few microseconds.

use std::num::NonZeroU64;
use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::{clock_nanosleep_absolute, set_current_timer_slack};
use rustix::time::{ClockId, Timespec, clock_gettime};

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// Nanoseconds on `CLOCK_MONOTONIC`, read through the vDSO with no system call.
#[inline]
pub fn now() -> u64 {
    from_timespec(clock_gettime(ClockId::Monotonic))
}

/// Nanoseconds of CPU that the calling thread has used. This is a system call.
pub fn thread_cpu() -> u64 {
    from_timespec(clock_gettime(ClockId::ThreadCPUTime))
}

/// Sets the calling thread's timer slack. Zero restores its default, which is 50 µs.
///
/// Linux delays a thread's timeouts by up to this, to merge wake-ups. It needs no privilege, and new
/// threads inherit it.
pub fn set_timer_slack(slack: Duration) {
    // Only a sandbox can refuse this call, and then sleeps are longer but still correct.
    let _ = set_current_timer_slack(NonZeroU64::new(nanos(slack)));
}

/// Sleeps until [`now`] reaches `deadline`. It is as precise as the thread's timer slack.
pub fn sleep_until(deadline: u64) {
    let deadline = to_timespec(deadline);
    while clock_nanosleep_absolute(ClockId::Monotonic, &deadline) == Err(Errno::INTR) {}
}

/// A duration in nanoseconds, saturating after 584 years.
pub fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

#[inline]
fn from_timespec(time: Timespec) -> u64 {
    time.tv_sec as u64 * NANOS_PER_SECOND + time.tv_nsec as u64
}

pub(crate) fn to_timespec(nanos: u64) -> Timespec {
    Timespec {
        tv_sec: (nanos / NANOS_PER_SECOND) as _,
        tv_nsec: (nanos % NANOS_PER_SECOND) as _,
    }
}

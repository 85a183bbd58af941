//! Blocking a thread until another calls it.

use std::sync::PoisonError;
use std::time::Duration;

use crate::sync::{Condvar, Mutex};

/// Wakes one thread. A call that comes before the thread blocks is kept for it.
#[derive(Debug, Default)]
pub struct Alarm {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Alarm {
    /// Ends the current wait, or else the next one.
    pub fn raise(&self) {
        let mut raised = self.raised.lock().unwrap_or_else(PoisonError::into_inner);
        let already = std::mem::replace(&mut *raised, true);
        drop(raised);
        if !already {
            self.changed.notify_one();
        }
    }

    /// Blocks until the alarm is raised or `timeout` has passed. It may return early.
    pub fn wait(&self, timeout: Option<Duration>) {
        let mut raised = self.raised.lock().unwrap_or_else(PoisonError::into_inner);
        if !*raised {
            raised = match timeout {
                Some(timeout) => {
                    let woken = self.changed.wait_timeout(raised, timeout);
                    woken.unwrap_or_else(PoisonError::into_inner).0
                }
                None => (self.changed.wait(raised)).unwrap_or_else(PoisonError::into_inner),
            };
        }
        *raised = false;
    }
}

//! Why a runner could not start.

use std::io;
use std::time::Duration;

/// A setting that can't be met, or a refusal by the system.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text names no [`Wait`](crate::Wait).
    #[error("{0:?} is not a way to wait: use adaptive, metronome, busy or block")]
    UnknownWait(String),
    /// A duration is outside [`Settings::TIMEOUTS`](crate::Settings::TIMEOUTS).
    #[error("a {setting} of {value:?} is out of range: use 1us to 100ms")]
    Timeout {
        /// Which duration.
        setting: &'static str,
        /// What was asked for.
        value: Duration,
    },
    /// The thread count is outside [`Settings::THREADS`](crate::Settings::THREADS).
    #[error("{0} threads is out of range: use 1 to 1024")]
    Threads(usize),
    /// A CPU was named that the process may not use.
    #[error("CPU {cpu} is not one that this process may use: choose among {allowed:?}")]
    Cpu {
        /// The CPU that was named.
        cpu: usize,
        /// Those that may be named.
        allowed: Vec<usize>,
    },
    /// There is nothing to serve.
    #[error("there is no queue to serve")]
    NoQueues,
    /// The system refused a thread, a descriptor or an affinity.
    #[error("can't set up the polling threads: {0}")]
    System(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::System(errno.into())
    }
}

//! What a user can choose.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// What a thread does once its queues are drained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wait {
    /// Block while packets are rare, sleep for the target vacation while they are frequent, and
    /// spin when a sleep would cost more than it saves.
    #[default]
    Adaptive,
    /// The paper's rule: every thread races for every queue, then sleeps for the short timeout if
    /// it won one and for the long timeout if it did not.
    Metronome,
    /// Poll without pause.
    Busy,
    /// Block on the queue's wake-up, as an interrupt-driven program does.
    Block,
}

impl Wait {
    /// Every way to wait.
    pub const ALL: [Self; 4] = [Self::Adaptive, Self::Metronome, Self::Busy, Self::Block];

    /// Its name in a configuration.
    pub fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::Metronome => "metronome",
            Self::Busy => "busy",
            Self::Block => "block",
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Wait {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|wait| wait.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::UnknownWait(text.to_owned()))
    }
}

/// How a [`Runner`](crate::Runner) waits, and where its threads run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The way to wait.
    pub wait: Wait,
    /// The target vacation: how long a queue is left alone between busy periods. A packet waits
    /// half of it on average, and less while packets are rare.
    pub latency: Duration,
    /// How long a backup thread sleeps: the paper's T<sub>L</sub>.
    pub long_timeout: Duration,
    /// How many threads to run, for all the queues together. By default there is one a queue, as far
    /// as the process's CPU allowance goes, and a backup if it goes further; [`Wait::Metronome`] asks
    /// for at least three. [`Wait::Busy`] and [`Wait::Block`] never run more than one a queue.
    pub threads: Option<usize>,
    /// The CPUs to pin the threads to, one each, in turn. If it is empty they keep to the allowed
    /// CPUs of `node`.
    pub cpus: Vec<usize>,
    /// The NUMA node of the queues' device: see [`interface_node`](crate::interface_node).
    pub node: Option<usize>,
    /// How late the kernel may end a sleep. Linux's own default is 50 µs.
    pub timer_slack: Duration,
}

impl Settings {
    /// The default of [`latency`](Self::latency).
    pub const DEFAULT_LATENCY: Duration = Duration::from_micros(100);
    /// The range of [`latency`](Self::latency) and [`long_timeout`](Self::long_timeout).
    pub const TIMEOUTS: RangeInclusive<Duration> =
        Duration::from_micros(1)..=Duration::from_millis(100);
    /// The range of [`threads`](Self::threads).
    pub const THREADS: RangeInclusive<usize> = 1..=1024;

    /// Checks all that does not depend on the machine.
    pub fn validate(&self) -> Result<(), Error> {
        for (setting, value) in [
            ("latency", self.latency),
            ("long timeout", self.long_timeout),
        ] {
            if !Self::TIMEOUTS.contains(&value) {
                return Err(Error::Timeout { setting, value });
            }
        }
        match self.threads {
            Some(threads) if !Self::THREADS.contains(&threads) => Err(Error::Threads(threads)),
            _ => Ok(()),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            wait: Wait::default(),
            latency: Self::DEFAULT_LATENCY,
            long_timeout: Duration::from_micros(500),
            threads: None,
            cpus: Vec::new(),
            node: None,
            timer_slack: Duration::from_nanos(1),
        }
    }
}

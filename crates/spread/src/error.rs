//! What can go wrong in setting up.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::{Options, Policy};

/// Why workers could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The name is not that of a [`Policy`].
    #[error("unknown policy {0:?}: choose one of {names}", names = Policy::ALL.map(Policy::name).join(", "))]
    UnknownPolicy(String),
    /// A count in the [`Options`] is out of its range.
    #[error("{option} must be from {} to {}, not {value}", range.start(), range.end())]
    Range {
        /// Which option.
        option: &'static str,
        /// What was given.
        value: usize,
        /// What is allowed.
        range: RangeInclusive<usize>,
    },
    /// The number of bundles is not a power of two.
    #[error("bundles must be a power of two, not {0}")]
    Bundles(usize),
    /// The turn is out of its range.
    #[error("a turn must last from {least:?} to {most:?}, not {0:?}", least = Options::TURN.start(), most = Options::TURN.end())]
    Turn(Duration),
    /// The system has no descriptor left to wake a worker with.
    #[error("cannot make a worker's eventfd: {0}")]
    Bell(io::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] fairwire_metronome::Error),
}

//! What a user can choose.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::Error;

/// Which worker takes which packet, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Each bundle has a home worker, which serves its bundles for a bounded turn each, the
    /// lightest first. A worker with nothing to do borrows bundles that are waiting for another.
    #[default]
    BoundedBundle,
    /// The hash fixes the worker, which takes its packets in order of arrival.
    DirectHash,
    /// Any free worker takes the next packet. If another owns that packet's bundle, it hands the
    /// packet over. Two workers can race for a bundle, so a flow may be reordered.
    PacketHandoff,
    /// Any free worker takes the bundle that has waited longest, and keeps it until it is empty.
    LastFlowBundle,
}

impl Policy {
    /// Every policy.
    pub const ALL: [Self; 4] = [
        Self::BoundedBundle,
        Self::DirectHash,
        Self::PacketHandoff,
        Self::LastFlowBundle,
    ];

    /// Its name on a command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::BoundedBundle => "bounded-bundle",
            Self::DirectHash => "direct-hash",
            Self::PacketHandoff => "packet-handoff",
            Self::LastFlowBundle => "last-flow-bundle",
        }
    }

    /// Whether the packets of a flow are always processed in the order that they were sent.
    pub fn keeps_order(self) -> bool {
        self != Self::PacketHandoff
    }

    /// Whether all the workers take their packets from one queue.
    pub fn shares_a_queue(self) -> bool {
        matches!(self, Self::PacketHandoff | Self::LastFlowBundle)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|policy| policy.name().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| Error::UnknownPolicy(text.to_owned()))
    }
}

/// How packets are spread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The policy.
    pub policy: Policy,
    /// How many workers there are.
    pub workers: usize,
    /// How many bundles the flows are hashed into: a power of two. The flows of a bundle wait in
    /// one queue, so the more there are, the fewer small flows share one with a huge flow.
    pub bundles: usize,
    /// How many packets may be outstanding: sent, and neither processed without an output nor
    /// collected as one.
    pub capacity: usize,
    /// How long [`Policy::BoundedBundle`] serves a heavy bundle while others wait. A light one may
    /// have four turns in a row.
    pub turn: Duration,
}

impl Options {
    /// The range of [`workers`](Self::workers).
    pub const WORKERS: RangeInclusive<usize> = 1..=256;
    /// The range of [`bundles`](Self::bundles).
    pub const BUNDLES: RangeInclusive<usize> = 1..=1 << 16;
    /// The range of [`capacity`](Self::capacity).
    pub const CAPACITY: RangeInclusive<usize> = 1..=1 << 24;
    /// The range of [`turn`](Self::turn).
    pub const TURN: RangeInclusive<Duration> = Duration::from_micros(1)..=Duration::from_secs(1);

    pub(crate) fn validate(&self) -> Result<(), Error> {
        for (option, value, range) in [
            ("workers", self.workers, Self::WORKERS),
            ("bundles", self.bundles, Self::BUNDLES),
            ("capacity", self.capacity, Self::CAPACITY),
        ] {
            if !range.contains(&value) {
                return Err(Error::Range {
                    option,
                    value,
                    range,
                });
            }
        }
        if !self.bundles.is_power_of_two() {
            return Err(Error::Bundles(self.bundles));
        }
        if !Self::TURN.contains(&self.turn) {
            return Err(Error::Turn(self.turn));
        }
        Ok(())
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            policy: Policy::default(),
            workers: 1,
            bundles: 1 << 14,
            capacity: 4096,
            turn: Duration::from_micros(50),
        }
    }
}

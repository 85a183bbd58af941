//! What a daemon says of itself.

use fairwire_config::Direction;
use fairwire_port::Losses;
use serde::{Deserialize, Serialize};

use crate::lane::{Account, CAUSES};

/// The percentiles of delay that are given.
pub const PERCENTILES: [u8; 3] = [50, 90, 99];

/// One reading of everything.
#[derive(Clone, Debug)]
pub struct Status {
    /// All but the classes.
    pub summary: Summary,
    /// The classes, encoded one after another. That takes a quarter of the room.
    pub(super) classes: Vec<u8>,
}

/// The part of a reading that does not grow with the tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The daemon's process id, as it sees it.
    pub process: u32,
    /// The configuration's path.
    pub file: String,
    /// How long it had run when this was read.
    pub uptime_seconds: f64,
    /// Reloads that were done.
    pub reloads: u64,
    /// Reloads that were refused.
    pub refused_reloads: u64,
    /// Why the last reload was refused, if it was.
    pub refusal: Option<String>,
    /// How many classes there are.
    pub classes: u32,
    /// How many of them have metrics of their own.
    pub metered_classes: usize,
    /// How many clients are connected, if it takes any.
    pub clients: Option<usize>,
    /// The directions that are shaped.
    pub lanes: Vec<Lane>,
    /// The two ends.
    pub ports: Vec<Port>,
    /// The forwarding threads, and one entry for all the others.
    pub threads: Vec<Thread>,
}

/// One direction of the link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lane {
    pub(super) is_up: bool,
    /// Where every frame is, at one instant.
    pub account: Account,
    /// The sum of all classes, those that have been removed too.
    pub traffic: Traffic,
}

impl Lane {
    /// Which.
    pub fn direction(&self) -> Direction {
        Direction::BOTH[usize::from(self.is_up)]
    }
}

/// What one end has lost outside the classes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    /// Its name.
    pub interface: String,
    /// Frames that the kernel dropped, for want of room in the receive ring.
    pub lost_receiving: u64,
    /// Frames that could not leave.
    pub lost_sending: u64,
}

impl From<(String, Losses)> for Port {
    fn from((interface, losses): (String, Losses)) -> Self {
        Self {
            interface,
            lost_receiving: losses.receive,
            lost_sending: losses.send,
        }
    }
}

/// What one thread does. The fractions are of the last second.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    /// Its name.
    pub name: String,
    /// The CPU that it has used.
    pub cpu_seconds: f64,
    /// The fraction of a core that it uses.
    pub cpu: f64,
    /// The fraction of the time for which its queues are being served. At 1 it can do no more.
    pub load: Option<f64>,
}

/// One class. A parent's figures include its children's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Class<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its parent's name, which follows from the order and the depths.
    #[serde(skip)]
    pub parent: Option<&'a str>,
    /// How many classes are above it.
    pub depth: u8,
    /// Down and up.
    pub traffic: [Traffic; 2],
}

/// What goes one way through a class or the link. Bytes are as charged.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// Bits a second, in the last second.
    pub rate: u64,
    /// The tightest maximum from here up to the link, in bits a second.
    pub ceiling: u64,
    /// Frames sent.
    pub packets: u64,
    /// Their length.
    pub bytes: u64,
    /// Frames queued.
    pub backlog: u64,
    /// Frames dropped, for each of the [`CAUSES`].
    pub drops: [u64; CAUSES.len()],
    /// Frames sent with a new ECN mark.
    pub marks: u64,
    /// The [`PERCENTILES`] of recent frames' delay, in microseconds.
    pub delays: Option<[u32; PERCENTILES.len()]>,
}

impl Traffic {
    /// Frames dropped, whatever the cause.
    pub fn dropped(&self) -> u64 {
        self.drops.into_iter().fold(0, u64::wrapping_add)
    }
}

impl Status {
    /// Every class, each followed by those below it.
    pub fn classes(&self) -> impl Iterator<Item = Class<'_>> + Clone {
        let (mut rest, mut path) = (&self.classes[..], Vec::new());
        std::iter::from_fn(move || {
            let mut class: Class;
            (class, rest) = postcard::take_from_bytes(rest).ok()?;
            path.truncate(class.depth.into());
            class.parent = path.last().copied();
            path.push(class.name);
            Some(class)
        })
    }
}

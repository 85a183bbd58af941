//! The running state of a class, and of a set of siblings.

use std::num::NonZeroU32;

use super::timers::is_due;

use crate::pace::Pace;
use crate::packet::FULL_FRAME;
use crate::queue::{Fifo, FlowQueue, Size, Stamped};
use crate::{ClassId, Nanos, Packet};

/// A minimum or a maximum.
#[derive(Clone, Copy)]
pub(super) struct Meter {
    pace: Pace,
    /// How far a backlogged class may fall behind its rate, waiting its turn, and still catch up.
    allowance_micros: u32,
}

impl Meter {
    /// A maximum that is never spent.
    pub const NONE: Self = Self {
        pace: Pace::UNLIMITED,
        allowance_micros: 0,
    };

    #[inline]
    pub fn is_none(&self) -> bool {
        self.pace.is_unlimited()
    }

    pub fn new(bits_per_second: u64, allowance: Nanos) -> Self {
        Self {
            pace: Pace::new(bits_per_second),
            allowance_micros: (allowance.0 / 1000).try_into().unwrap_or(u32::MAX),
        }
    }

    pub fn rewind(&mut self) {
        self.pace.rewind();
    }

    /// An idle class saves nothing up, so there is no burst when it wakes.
    #[inline]
    pub fn wake(&mut self, now: Nanos) {
        self.pace.idle_until(now);
    }

    #[inline]
    pub fn charge(&mut self, now: Nanos, len: u32) {
        self.pace
            .limit_lag(now, Nanos(u64::from(self.allowance_micros) * 1000));
        self.pace.send(len);
    }

    /// How many bytes the rate allows from `now` without a pause, up to `wanted`.
    #[inline]
    pub fn grants(mut self, now: Nanos, wanted: u32) -> u32 {
        if self.is_none() {
            return wanted;
        }
        self.charge(now, 0);
        self.pace.budget(now).unwrap_or(0).min(wanted.into()) as u32
    }

    /// When the rate next allows a packet, if that is after `now`.
    #[inline]
    pub fn spent_until(&self, now: Nanos) -> Option<Nanos> {
        Some(self.pace.free_at()).filter(|&due| !is_due(due, now))
    }
}

/// A class's place in one of its parent's bands.
///
/// A class that stops being able to send, other than by this seat's own turn, stays seated until
/// it is picked. So an algorithm never has to remove a flow from the middle.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Seat {
    /// The class's number in the band's algorithm.
    pub flow: u32,
    /// Its index in `Hierarchy::bands`.
    pub band: u32,
    /// Whether the algorithm holds the flow active.
    pub taken: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Guarantee {
    pub meter: Meter,
    pub seat: Seat,
    /// Whether a timer will say when the meter allows more.
    pub waiting: bool,
}

/// What is below a class.
#[derive(Clone, Copy)]

pub(super) enum Body {
    Fifo { packets: Fifo, limit: u32 },
    Flows(FlowQueue),
    Family(u32),
    Removed,
}

impl Body {
    pub fn size(&self) -> Size {
        match self {
            Self::Fifo { packets, .. } => packets.size,
            Self::Flows(flows) => flows.size,
            Self::Family(_) | Self::Removed => Size::default(),
        }
    }
}

/// A packet that found its class empty. Most do, unless the class is congested, and such a
/// packet needs no queue, no flow and no CoDel.
pub(super) struct Lone<H> {
    pub packet: Stamped<H>,
    pub flow: u32,
    pub len: NonZeroU32,
}

/// All that a class needs to pass one packet at a time: one cache line, with a handle of 8 bytes.
#[repr(align(64))]
pub(super) struct Node<H> {
    pub lone: Option<Lone<H>>,
    pub max: Meter,
    /// Where it borrows.
    pub seat: Seat,
    /// The family that it is part of.
    pub family: u32,
    /// Whether it takes packets and has none.
    pub vacant: bool,
    /// Whether it has a packet that every maximum from here down allows.
    pub ready: bool,
    pub has_minimum: bool,
}

/// The rest of a class.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub body: Body,
    /// The length of its next packet, or a guess, while a maximum holds it back.
    pub head: u32,
    /// The longest packet that the algorithms above it know to expect.
    pub largest: u32,
}

impl<H> Node<H> {
    pub fn new(seat: Seat, family: u32) -> Self {
        Self {
            lone: None,
            max: Meter::NONE,
            seat,
            family,
            vacant: true,
            ready: false,
            has_minimum: false,
        }
    }
}

impl Detail {
    pub fn new(body: Body) -> Self {
        Self {
            body,
            head: FULL_FRAME,
            largest: FULL_FRAME,
        }
    }

    /// Whether its queue takes the packet with nothing more to be done.
    #[inline(always)]
    pub fn takes<H>(&self, packet: &Packet<H>) -> bool {
        let has_room = match self.body {
            Body::Fifo { packets, limit } => packets.size.packets() < limit,
            Body::Flows(_) => true,
            Body::Family(_) | Body::Removed => false,
        };
        has_room && packet.fits(self.largest)
    }
}

/// The children of the link or of one class.
#[derive(Clone, Copy)]
pub(super) struct Family {
    pub parent: Option<ClassId>,
    /// Where its bands start in `Hierarchy::bands`. They follow in order of precedence.
    pub bands: u32,
    /// A bit for each band that may have a seat taken.
    pub busy: u32,

    /// How many children are ready, and how many have packets.
    pub ready: u32,
    pub backlogged: u32,
}

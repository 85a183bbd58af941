//! The running state of a class, and of a set of siblings.

use std::num::NonZeroU32;
use std::ops::Range;

use super::Event;
use super::band::Band;
use super::meter::Meter;
use super::timers::Timers;
use crate::packet::FULL_FRAME;
use crate::queue::{Fifo, FlowQueue, Size, Stamped};
use crate::{ClassId, Nanos, Weight};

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

impl Seat {
    /// Takes a seat in `band`, which is one of the family's own.
    #[inline(always)]
    pub fn take(&mut self, class: ClassId, family: &mut Family, band: &mut Band, head: u32) {
        if !self.taken {
            self.taken = true;
            band.activate(class, self.flow, head);
        }
        family.busy |= 1 << (self.band - family.bands);
    }
}

/// A class's other seats.
#[derive(Clone, Default)]
pub(super) struct Terms {
    pub guarantee: Option<Guarantee>,
    /// Indexes of `Hierarchy::lent`.
    pub lent: Range<u32>,
}

/// A seat of a class that delegates, or of its child.
pub(super) struct Lent {
    pub seat: Seat,
    /// Whether it is in a ring below the parent, and not in one of the family's own bands.
    pub is_in_ring: bool,
    /// The band that it leads to, if the class delegates.
    pub ring: Option<u32>,
    /// The precedence at which the lender gives it turns, and the smallest weight there.
    pub precedence: u8,
    pub smallest: Weight,
}

#[derive(Clone, Copy)]
pub(super) struct Guarantee {
    pub meter: Meter,
    pub seat: Seat,
    /// Whether a timer will say when the meter allows more.
    pub waiting: bool,
}

impl Guarantee {
    /// Whether the minimum allows a packet now. If not, a timer will say when it does.
    #[inline]
    pub fn allows(&mut self, class: ClassId, now: Nanos, timers: &mut Timers<Event>) -> bool {
        let Some(due) = self.meter.spent_until(now) else {
            return true;
        };
        if !self.waiting {
            self.waiting = true;
            timers.set(due, Event::Min(class));
        }
        false
    }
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
    pub fn fifo(limit: u32) -> Self {
        let packets = Fifo::default();
        Self::Fifo { packets, limit }
    }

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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    /// It takes packets, and has none outside a bypass.
    Vacant,
    /// It has a packet that every maximum from here down allows.
    Ready,
    /// A maximum holds it back, or it takes no packets and has none below it.
    Blocked,
}

/// All that a class needs to pass one packet at a time: one cache line, with a handle of 8 bytes.
#[repr(align(64))]
pub(super) struct Node<H> {
    pub lone: Option<Lone<H>>,
    pub max: Meter,
    /// Where it borrows.
    pub seat: Seat,
    pub state: State,
    /// How many of its packets are in a bypass.
    pub passing: u8,
    /// Whether it has other seats.
    pub has_terms: bool,
}

const _: () = assert!(size_of::<Node<u64>>() == 64);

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
    pub fn new(seat: Seat) -> Self {
        Self {
            lone: None,
            max: Meter::NONE,
            seat,
            state: State::Vacant,
            passing: 0,
            has_terms: false,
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

    /// Whether it takes one more packet, beside those that are `passing`.
    #[inline(always)]
    pub fn has_room(&self, passing: u8) -> bool {
        match self.body {
            Body::Fifo { packets, limit } => packets.size.packets() + u32::from(passing) < limit,
            Body::Flows(_) => true,
            Body::Family(_) | Body::Removed => false,
        }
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

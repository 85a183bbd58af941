//! What goes into a scheduler, and what comes out.

use crate::{ClassId, Nanos};

/// The most that one packet may be charged: a frame of 512 KiB, with room for the headers of
/// every segment in it.
pub const MAX_LEN: u32 = (1 << 20) - 1;

/// A full Ethernet frame on the wire: the quantum, and every flow's largest packet until it
/// sends a larger one.
pub(crate) const FULL_FRAME: u32 = 1538;

/// How many arriving packets have their classes fetched into the cache together.
pub(crate) const STAGE: usize = 64;

/// The largest packet that an algorithm plans for once it has seen one of `len` bytes. Powers of
/// two keep a flow from changing its plan more than ten times.
pub(crate) fn planned_len(len: u32) -> u32 {
    if len <= FULL_FRAME {
        FULL_FRAME
    } else {
        len.next_power_of_two()
    }
}

/// A packet on its way in.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Packet<H> {
    /// The caller's own name for the packet. It always comes back, sent or dropped.
    pub handle: H,
    /// A class without children.
    pub class: ClassId,
    /// The bytes to charge, from 1 to [`MAX_LEN`]. See [`Overhead`](crate::Overhead).
    pub len: u32,
    /// A keyed hash of the packet's flow. Only [`Queue::FlowCodel`](crate::Queue) reads it.
    pub flow: u32,
    /// Whether CoDel may mark the packet in place of dropping it.
    pub ecn: bool,
}

impl<H> Packet<H> {
    /// A packet of flow 0 that cannot be marked.
    #[inline]
    pub const fn new(handle: H, class: ClassId, len: u32) -> Self {
        Self {
            handle,
            class,
            len,
            flow: 0,
            ecn: false,
        }
    }

    /// Whether its length is from 1 to `largest`.
    #[inline]
    pub(crate) const fn fits(&self, largest: u32) -> bool {
        self.len.wrapping_sub(1) < largest
    }

    #[inline]
    pub(crate) fn dropped(self, cause: Cause) -> Dropped<H> {
        Dropped {
            handle: self.handle,
            class: self.class,
            len: self.len,
            cause,
        }
    }
}

/// A packet to send now.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Departure<H> {
    /// The handle that it came with.
    pub handle: H,
    /// Its class.
    pub class: ClassId,
    /// The bytes charged.
    pub len: u32,
    /// When it starts to leave on the link's schedule. A caller that is late sees times in the
    /// past, even from before the packet came.
    pub at: Nanos,
    /// Whether the caller must mark it Congestion Experienced.
    pub marked: bool,
}

/// A packet handed back unsent.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Dropped<H> {
    /// The handle that it came with.
    pub handle: H,
    /// Its class.
    pub class: ClassId,
    /// The bytes that it would have been charged.
    pub len: u32,
    /// Why it was dropped.
    pub cause: Cause,
}

/// Why a packet was dropped.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum Cause {
    /// The pool was full, and its queue was the longest.
    Full,
    /// Its class's FIFO was at its limit.
    Limit,
    /// Its flow kept a standing queue.
    Codel,
    /// Its length is out of range, or its class is unknown or has children.
    Invalid,
    /// The caller emptied the scheduler.
    Drained,
}

//! What a client asks of the arbiter, and how that fits a mailbox slot.

use std::num::NonZeroU64;

use fairwire_sched::{ClassId, MAX_CLASSES, MAX_LEN, Packet};

use crate::Error;

/// One word that describes a packet: from the low end, 23 bits of handle, 20 of length and 21 of
/// class. No length is zero, so no packet looks like an empty slot.
#[derive(Clone, Copy)]
pub(crate) struct Slot(pub u64);

impl Slot {
    pub const HANDLE_BITS: u32 = 23;
    const CLASS_SHIFT: u32 = Self::HANDLE_BITS + MAX_LEN.count_ones();
    /// The one class number that no tree has.
    pub const NO_CLASS: ClassId = ClassId(MAX_CLASSES as u32);

    /// Each field must be in its range.
    #[inline]
    pub fn pack(handle: u32, class: ClassId, len: u32) -> NonZeroU64 {
        nonzero(
            u64::from(handle)
                | u64::from(len) << Self::HANDLE_BITS
                | u64::from(class.0) << Self::CLASS_SHIFT,
        )
    }

    #[inline]
    pub fn handle(self) -> u32 {
        self.0 as u32 & Request::MAX_HANDLE
    }

    #[inline]
    pub fn len(self) -> u32 {
        (self.0 >> Self::HANDLE_BITS) as u32 & MAX_LEN
    }

    #[inline]
    pub fn class(self) -> ClassId {
        ClassId((self.0 >> Self::CLASS_SHIFT) as u32)
    }
}

/// The word that follows a [`Slot`] where a class has flow queues: 32 bits of hash, the ECN bit,
/// and one that is always set.
#[derive(Clone, Copy)]
pub(crate) struct FlowSlot(pub u64);

impl FlowSlot {
    #[inline]
    fn pack(flow: u32, ecn: bool) -> NonZeroU64 {
        nonzero(u64::from(flow) | u64::from(ecn) << 32 | 1 << 33)
    }

    /// Gives a packet this flow.
    #[inline]
    pub fn onto<H>(self, packet: Packet<H>) -> Packet<H> {
        Packet {
            flow: self.0 as u32,
            ecn: self.0 & 1 << 32 != 0,
            ..packet
        }
    }
}

#[inline]
pub(crate) fn nonzero(word: u64) -> NonZeroU64 {
    NonZeroU64::new(word).expect("every kind of word has a field that is never zero")
}

/// A request to send one packet.
///
/// The handle is the client's own name for the packet, such as the number of its buffer. It comes
/// back once, when the packet leaves or is dropped. The length is what the link is charged.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Request {
    pub(crate) slot: NonZeroU64,
    pub(crate) flow: NonZeroU64,
}

impl Request {
    /// The largest handle.
    pub const MAX_HANDLE: u32 = (1 << Slot::HANDLE_BITS) - 1;

    /// A request from a client of one class.
    #[inline]
    pub fn new(handle: u32, len: u32) -> Result<Self, Error> {
        if handle > Self::MAX_HANDLE {
            return Err(Error::Handle(handle));
        }
        if !(1..=MAX_LEN).contains(&len) {
            return Err(Error::Length(len));
        }
        Ok(Self {
            slot: Slot::pack(handle, Slot::NO_CLASS, len),
            flow: FlowSlot::pack(0, false),
        })
    }

    /// A request from a client of many classes. A client of one class can't choose another: for
    /// it, `class` is ignored.
    #[inline]
    pub fn for_class(handle: u32, class: ClassId, len: u32) -> Result<Self, Error> {
        let request = Self::new(handle, len)?;
        if class >= Slot::NO_CLASS {
            return Err(Error::Class(class));
        }
        Ok(Self {
            slot: Slot::pack(handle, class, len),
            ..request
        })
    }

    /// Adds what a class with flow queues needs: a hash of the packet's flow, and whether the
    /// packet may be marked in place of a drop.
    #[inline]
    #[must_use]
    pub fn with_flow(self, hash: u32, ecn: bool) -> Self {
        Self {
            flow: FlowSlot::pack(hash, ecn),
            ..self
        }
    }
}

impl TryFrom<Packet<u32>> for Request {
    type Error = Error;

    #[inline]
    fn try_from(packet: Packet<u32>) -> Result<Self, Error> {
        let request = Self::for_class(packet.handle, packet.class, packet.len)?;
        Ok(request.with_flow(packet.flow, packet.ecn))
    }
}

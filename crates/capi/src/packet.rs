//! What goes into a scheduler, and what comes out.

use std::ffi::c_void;

use fairwire_sched::{Cause, ClassId, Dropped, Packet};

/// A packet's flag on the way in: CoDel may mark it in place of dropping it.
pub const FAIRWIRE_ECN_CAPABLE: u32 = 1;
/// A packet's flag on the way out: you must mark it Congestion Experienced.
pub const FAIRWIRE_ECN_MARKED: u32 = 2;

/// A packet on its way into a scheduler, or out of it.
#[repr(C)]
pub struct fairwire_packet {
    /// Your own name for it, which is never followed. It always comes back, sent or dropped.
    pub handle: *mut c_void,
    /// The number of a class without children.
    pub class_id: u32,
    /// The bytes to charge, from 1 to 1,048,575. See fairwire_ethernet_len().
    pub len: u32,
    /// A keyed hash of its flow, for a class with `flow_queues`. It comes back as 0.
    pub flow: u32,
    /// FAIRWIRE_ECN_*.
    pub flags: u32,
}

/// Why a packet comes back unsent.
#[repr(C)]
pub enum fairwire_cause {
    /// It was not dropped: a reply with this cause is a grant.
    FAIRWIRE_GRANTED,
    /// The pool was full, and its queue was the longest.
    FAIRWIRE_DROP_FULL,
    /// Its class's FIFO was at its limit.
    FAIRWIRE_DROP_LIMIT,
    /// Its flow kept a standing queue.
    FAIRWIRE_DROP_CODEL,
    /// Its length is out of range, or its class is unknown or has children.
    FAIRWIRE_DROP_INVALID,
    /// The scheduler was freed, or the daemon is stopping.
    FAIRWIRE_DROP_FREED,
}

impl From<Cause> for fairwire_cause {
    fn from(cause: Cause) -> Self {
        match cause {
            Cause::Full => Self::FAIRWIRE_DROP_FULL,
            Cause::Limit => Self::FAIRWIRE_DROP_LIMIT,
            Cause::Codel => Self::FAIRWIRE_DROP_CODEL,
            Cause::Invalid => Self::FAIRWIRE_DROP_INVALID,
            Cause::Drained => Self::FAIRWIRE_DROP_FREED,
        }
    }
}

/// Takes back a packet unsent, before the call that dropped it returns.
pub type fairwire_drop_fn = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        packet: *const fairwire_packet,
        cause: fairwire_cause,
    ),
>;

pub(crate) type Handle = *mut c_void;

impl fairwire_packet {
    #[inline]
    pub(crate) fn arrival(&self) -> Packet<Handle> {
        Packet {
            handle: self.handle,
            class: ClassId(self.class_id),
            len: self.len,
            flow: self.flow,
            ecn: self.flags & FAIRWIRE_ECN_CAPABLE != 0,
        }
    }

    #[inline]
    pub(crate) fn out(handle: Handle, class: ClassId, len: u32, marked: bool) -> Self {
        Self {
            handle,
            class_id: class.0,
            len,
            flow: 0,
            flags: if marked { FAIRWIRE_ECN_MARKED } else { 0 },
        }
    }
}

/// Where dropped packets go.
pub(crate) struct Owner(pub fairwire_drop_fn, pub *mut c_void);

impl Owner {
    pub fn hand_back(&self, dropped: Dropped<Handle>) {
        let Self(Some(on_drop), context) = *self else {
            return;
        };
        let packet = fairwire_packet::out(dropped.handle, dropped.class, dropped.len, false);
        // SAFETY: the scheduler's maker gave the function and its context together.
        unsafe { on_drop(context, &packet, dropped.cause.into()) }
    }
}

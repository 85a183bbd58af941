//! What lies where in a guest's memory.
//!
//! | part | written by |
//! |---|---|
//! | A cache line of status | the arbiter |
//! | A cache line for wake-ups | both |
//! | The mailbox of requests | the guest; the arbiter frees slots |
//! | A mailbox of replies, or a buffer for each request | the arbiter, or the guest |

use std::ops::RangeInclusive;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use fairwire_mailbox::{Fences, Memory, Parked, Wire};

use crate::Error;
use crate::status::Status;

/// Who sends a guest's packets.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    /// The guest hands over frames, and the arbiter's sink [`adopt`](crate::Sink::adopt)s them.
    Frames,
    /// The guest asks for grants, and sends by itself.
    Grants,
}

/// What a guest asks for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Shape {
    mode: Mode,
    capacity: usize,
    max_len: u32,
}

impl Shape {
    /// The sizes that a guest's mailbox can have.
    pub const CAPACITIES: RangeInclusive<usize> = 1..=4096;
    /// The lengths that a guest's longest packet can have. No frame is shorter than its header.
    pub const LENGTHS: RangeInclusive<u32> = 14..=65_535;

    /// A mailbox for `capacity` packets of up to `max_len` bytes. The capacity is rounded up to a
    /// power of two, and to 16.
    pub fn new(mode: Mode, capacity: usize, max_len: u32) -> Result<Self, Error> {
        if !Self::CAPACITIES.contains(&capacity) {
            return Err(Error::GuestCapacity(capacity));
        }
        if !Self::LENGTHS.contains(&max_len) {
            return Err(Error::GuestLength(max_len));
        }
        Ok(Self {
            mode,
            capacity: capacity.max(16).next_power_of_two(),
            max_len,
        })
    }

    /// Who sends.
    pub fn mode(self) -> Mode {
        self.mode
    }

    /// How many requests the mailbox holds.
    pub fn capacity(self) -> usize {
        self.capacity
    }

    /// The longest packet, before the link's overhead.
    pub fn max_len(self) -> u32 {
        self.max_len
    }

    /// The bytes of shared memory that it takes, in whole pages of 4 KiB.
    pub fn bytes(self) -> usize {
        let parts = match self.mode {
            Mode::Frames => {
                Memory::for_words(self.capacity)
                    + Memory::for_buffers(self.capacity, self.max_len as usize)
            }
            // Room for a flow's word after each request, and for two replies.
            Mode::Grants => 2 * Memory::for_words(2 * self.capacity),
        };
        (Status::BYTES + Memory::for_words(3) + parts).next_multiple_of(4096)
    }
}

/// What the two processes must agree on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Layout {
    /// The sizes.
    pub shape: Shape,
    /// Whether a second word, with the flow, follows each request.
    pub with_flows: bool,
    /// Whether the arbiter runs the guest's fences for it.
    pub remote_fences: bool,
}

impl Layout {
    pub(super) fn request_slots(self) -> usize {
        self.shape.capacity << usize::from(self.with_flows)
    }

    pub(super) fn reply_slots(self) -> usize {
        2 * self.shape.capacity
    }
}

/// The parts that come first.
pub(super) struct Header {
    pub status: Status,
    pub wire: Wire,
    /// Set while the guest may block.
    pub asleep: Parked,
}

impl Header {
    pub fn cut(memory: &mut Memory, fences: Fences, socket: Arc<OwnedFd>, is_host: bool) -> Self {
        let status = Status::cut(memory, fences);
        let [asleep, mut calls @ ..] = memory.words::<3>();
        if is_host {
            calls.reverse();
        }
        let wire = Wire::new(socket, calls);
        // For a guest to pay for both fences, the arbiter would have to let any process interrupt
        // it. The arbiter's own come only once a batch.
        let asleep = Parked::at(asleep, Fences::Own);
        Self {
            status,
            wire,
            asleep,
        }
    }
}

//! A lock-free mailbox and doorbell, after section 4 of the PSPAT paper.
//!
//! Words flow from one [`Producer`] to one [`Consumer`] through an array of 8-byte slots, and the
//! array is all that the two share:
//!
//! 1. Zero marks an empty slot, so each side keeps its position to itself.
//! 2. The producer looks ahead, and enters only cache lines that are wholly free.
//! 3. The consumer frees slots a whole cache line at a time.
//! 4. A [`ReadLimit`] keeps the consumer from taking back a line that is still being filled.
//!
//! A consumer with many mailboxes polls only the busy ones. It marks each of the others as
//! [`Parked`], and then that producer rings a [`Doorbell`]. A consumer with nothing to do blocks on
//! an [`Alarm`].
//!
//! Between two processes, the same ends are cut from one shared [`Memory`], and a [`Wire`] takes
//! the place of the alarm. A thread that the other process must not hold up leaves its calls to a
//! [`Porter`].
//!
//! ```
//! use std::num::NonZeroU64;
//!
//! let (mut producer, mut consumer) = fairwire_mailbox::mailbox(64);
//! producer.push(NonZeroU64::MAX).unwrap();
//! assert_eq!(consumer.pop(), Some(NonZeroU64::MAX));
//! assert_eq!(consumer.pop(), None);
//! ```

mod alarm;
mod block;
mod consumer;
mod doorbell;
mod memory;
mod parked;
mod porter;
mod producer;
mod read_limit;
mod slots;
mod span;
mod sync;
mod wire;

pub use alarm::Alarm;
pub use block::LINE;
pub use consumer::{Consumer, Words};
pub use doorbell::Doorbell;
pub use memory::Memory;
pub use parked::{Fences, Parked};
pub use porter::{Knocker, Porter};
pub use producer::{Full, Producer};
pub use read_limit::ReadLimit;
pub use slots::MAX_CAPACITY;
pub use span::{Buffers, Parcel, Word};
pub use wire::Wire;

/// Makes an empty mailbox. `capacity` is rounded up to a power of two, and kept between two cache
/// lines and [`MAX_CAPACITY`].
pub fn mailbox(capacity: usize) -> (Producer, Consumer) {
    let bytes = Memory::for_words(slots::Slots::rounded(capacity));
    let slots = Memory::private(bytes).slots(capacity);
    (Producer::new(slots.clone()), Consumer::new(slots))
}

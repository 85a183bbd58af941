//! The mailbox from the arbiter to a thread that sends: a dispatcher, or a client with grants.
//!
//! A packet to send is one [`Slot`]. Anything rarer, a mark, a drop or a handle too large for a
//! slot, is said in a *note* just before it: a word whose length field is zero.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use fairwire_mailbox::{Consumer, Producer, mailbox};
use fairwire_sched::{Cause, ClassId, Departure, Dropped, MAX_LEN};

use crate::Request;
use crate::bell::{self, Bell, Sleeper};
use crate::request::{Slot, nonzero};

/// Leave to send a packet now.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Grant {
    /// The handle that it came with.
    pub handle: u32,
    /// Its class.
    pub class: ClassId,
    /// The bytes charged.
    pub len: u32,
    /// Whether it must be marked Congestion Experienced.
    pub marked: bool,
}

impl From<Departure<u32>> for Grant {
    #[inline(always)]
    fn from(packet: Departure<u32>) -> Self {
        Self {
            handle: packet.handle,
            class: packet.class,
            len: packet.len,
            marked: packet.marked,
        }
    }
}

/// What became of a request.
pub type Reply = Result<Grant, Dropped<u32>>;

/// A note's low byte is 1 more than an index here. The handle's high bits follow it.
const NOTES: [Result<bool, Cause>; 7] = [
    Ok(false),
    Ok(true),
    Err(Cause::Full),
    Err(Cause::Limit),
    Err(Cause::Codel),
    Err(Cause::Invalid),
    Err(Cause::Drained),
];

/// Set when the arbiter goes: the words that never fitted the mailbox. No other process sees them.
type Rest = Arc<OnceLock<Vec<NonZeroU64>>>;

/// Both ends, for two threads.
pub(crate) fn channel(capacity: usize) -> (Outbox, (Inbox, Sleeper)) {
    let ((producer, consumer), (bell, sleeper)) = (mailbox(capacity), bell::pair());
    let outbox = Outbox::new(producer, bell);
    let inbox = Inbox {
        rest: outbox.rest.clone(),
        ..Inbox::new(consumer)
    };
    (outbox, (inbox, sleeper))
}

/// The arbiter's end. It never waits and never loses a reply: what doesn't fit is kept in order.
///
/// Replies are posted a batch at a time. Written one by one, they would be read one by one, and the
/// arbiter would lose the cache line to the reader between them.
pub(crate) struct Outbox {
    pending: Vec<NonZeroU64>,
    /// How many at the front of `pending` are in the mailbox already.
    posted: usize,
    producer: Producer,
    bell: Bell,
    rest: Rest,
}

impl Outbox {
    pub fn new(producer: Producer, bell: Bell) -> Self {
        Self {
            pending: Vec::new(),
            posted: 0,
            producer,
            bell,
            rest: Rest::default(),
        }
    }

    #[inline(always)]
    pub fn depart(&mut self, packet: Grant) {
        if packet.marked || packet.handle > Request::MAX_HANDLE {
            return self.annotate(Ok(packet.marked), packet.handle, packet.class, packet.len);
        }
        (self.pending).push(Slot::pack(packet.handle, packet.class, packet.len));
    }

    pub fn discard(&mut self, packet: Dropped<u32>) {
        self.annotate(Err(packet.cause), packet.handle, packet.class, packet.len);
    }

    #[cold]
    fn annotate(&mut self, note: Result<bool, Cause>, handle: u32, class: ClassId, len: u32) {
        let index = NOTES.iter().position(|&known| known == note);
        let index = index.expect("every cause has a note") as u64;
        // Only a packet dropped as invalid can have a class or a length out of range.
        let (class, len) = (class.min(Slot::NO_CLASS), len.clamp(1, MAX_LEN));
        self.pending.extend([
            nonzero((index + 1) | u64::from(handle >> Slot::HANDLE_BITS) << 8),
            Slot::pack(handle & Request::MAX_HANDLE, class, len),
        ]);
    }

    /// Posts what fits, wakes the reader if it is blocked, and returns how many words are left.
    pub fn post(&mut self) -> usize {
        if self.has_pending() {
            let count = self.producer.push_slice(&self.pending[self.posted..]);
            if count > 0 {
                self.bell.ring_if_parked();
            }
            self.posted += count;
            if 2 * self.posted >= self.pending.len() {
                self.pending.drain(..std::mem::take(&mut self.posted));
            }
        }
        self.pending.len() - self.posted
    }

    #[inline]
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// How many more words fit, as far as `wanted`.
    pub fn room(&mut self, wanted: usize) -> usize {
        if self.post() > 0 {
            return 0;
        }
        self.producer.room(wanted)
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        // The reader may outlive the arbiter, and every handle must still reach it.
        let _ = self.rest.set(self.pending.split_off(self.posted));
    }
}

/// The sending thread's end.
pub(crate) struct Inbox {
    consumer: Consumer,
    /// The note for the next word, or 0.
    note: u64,
    /// How many words of `rest` have been read.
    rest_read: usize,
    rest: Rest,
}

impl Inbox {
    pub fn new(consumer: Consumer) -> Self {
        Self {
            consumer,
            note: 0,
            rest_read: 0,
            rest: Rest::default(),
        }
    }

    #[inline]
    pub fn receive(&mut self, max: usize, mut receive: impl FnMut(Reply)) -> usize {
        let (mut note, mut count) = (self.note, 0);
        loop {
            let (wanted, mut notes) = (max - count, 0);
            let mut decode = |word: u64| {
                let slot = Slot(word);
                if slot.len() == 0 {
                    std::hint::cold_path();
                    (note, notes) = (word, notes + 1);
                } else if note == 0 {
                    receive(Ok(grant(slot)));
                } else {
                    std::hint::cold_path();
                    receive(annotated(std::mem::take(&mut note), slot));
                }
            };
            let mut words = self.consumer.take(wanted, |run| run.for_each(&mut decode));
            if words == 0 {
                let rest = self.rest().unwrap_or_default().iter().take(wanted);
                words = rest.len();
                rest.for_each(|word| decode(word.get()));
                self.rest_read += words;
            }
            count += words - notes;
            if notes == 0 {
                break;
            }
        }
        self.note = note;
        count
    }

    /// What is left to read, once the arbiter has gone and the mailbox is empty.
    fn rest(&self) -> Option<&[NonZeroU64]> {
        let rest = self.rest.get()?;
        self.consumer.is_empty().then(|| &rest[self.rest_read..])
    }

    /// Whether the arbiter has gone, and every reply has been read.
    pub fn is_finished(&self) -> bool {
        self.rest().is_some_and(<[_]>::is_empty)
    }

    /// How many words have been read. The count wraps.
    pub fn position(&self) -> usize {
        self.consumer.position()
    }

    /// Whether the mailbox holds no reply.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.consumer.is_empty()
    }

    /// Whether there is a reply, or no more can come.
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.is_empty() || self.rest.get().is_some()
    }
}

#[inline]
fn grant(slot: Slot) -> Grant {
    Grant {
        handle: slot.handle(),
        class: slot.class(),
        len: slot.len(),
        marked: false,
    }
}

fn annotated(note: u64, slot: Slot) -> Reply {
    let Grant { class, len, .. } = grant(slot);
    let handle = slot.handle() | ((note >> 8) as u32) << Slot::HANDLE_BITS;
    let known = NOTES.get(usize::from(note as u8).wrapping_sub(1));
    match known.copied().unwrap_or(Err(Cause::Invalid)) {
        Ok(marked) => Ok(Grant {
            handle,
            class,
            len,
            marked,
        }),
        Err(cause) => Err(Dropped {
            handle,
            class,
            len,
            cause,
        }),
    }
}

//! What a client chooses when it joins.

use fairwire_sched::{ClassId, MAX_LEN, Weight};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Feeds {
    OwnClass(Weight),
    Class(ClassId),
    ManyClasses,
}

/// The classes that a client feeds, and how its packets come out.
///
/// A client of one class loses nothing by being too fast: the arbiter holds no more of its packets
/// than its mailbox can, so the mailbox fills and says so. The mailbox of a client of many classes
/// is always emptied, so that one class can't block the rest, and a class that is too fast has
/// packets dropped.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub(crate) feeds: Feeds,
    pub(crate) capacity: usize,
    pub(crate) grants: bool,
    pub(crate) flows: bool,
    pub(crate) aggregate: u32,
}

impl Options {
    /// The size of a mailbox, unless [`capacity`](Self::capacity) says otherwise.
    pub const DEFAULT_CAPACITY: usize = 512;
    /// The largest mailbox.
    pub const MAX_CAPACITY: usize = 1 << 22;

    fn new(feeds: Feeds) -> Self {
        Self {
            feeds,
            capacity: Self::DEFAULT_CAPACITY,
            grants: false,
            flows: false,
            aggregate: 0,
        }
    }

    /// A client with a class of its own, directly on the link, for as long as it stays.
    pub fn weighted(weight: Weight) -> Self {
        Self::new(Feeds::OwnClass(weight))
    }

    /// A client of one leaf of the tree, which others may feed too.
    pub fn class(class: ClassId) -> Self {
        Self::new(Feeds::Class(class))
    }

    /// A client that names a leaf in each request, as a port does.
    pub fn many_classes() -> Self {
        Self::new(Feeds::ManyClasses)
    }

    /// Sets how many requests the mailbox holds. It is rounded up to a power of two, and to 16.
    #[must_use]
    pub fn capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Has the client send its packets itself. They come back to it, as grants or drops, through
    /// [`Client::receive`](crate::Client::receive), and never reach the arbiter's sink.
    #[must_use]
    pub fn grants(self) -> Self {
        Self {
            grants: true,
            ..self
        }
    }

    /// Carries each request's flow even if no class has flow queues, as a later tree's may.
    #[must_use]
    pub fn flows(self) -> Self {
        Self {
            flows: true,
            ..self
        }
    }

    /// Lets up to 32 consecutive packets of one class and flow, `bytes` at most in all, take one
    /// decision and leave together. No packet waits for others to join it, but other classes may
    /// wait as they would behind one packet of that size.
    #[must_use]
    pub fn aggregate(self, bytes: u32) -> Self {
        Self {
            aggregate: bytes.min(MAX_LEN),
            ..self
        }
    }
}

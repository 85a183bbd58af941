//! What can be refused.

use fairwire_sched::{ClassId, MAX_LEN};

use crate::guest::Shape;
use crate::{MAX_CLIENTS, Options, Request};

/// Why a request, a client or a thread could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A handle that does not fit a mailbox slot.
    #[error("a handle must be at most {max}, not {0}", max = Request::MAX_HANDLE)]
    Handle(u32),
    /// A length out of range.
    #[error("a length must be from 1 to {MAX_LEN} bytes, not {0}")]
    Length(u32),
    /// A class that takes no packets.
    #[error("class {} is not a leaf of the tree", .0.0)]
    Class(ClassId),
    /// A mailbox size out of range.
    #[error("a mailbox must hold from 1 to {max} packets, not {0}", max = Options::MAX_CAPACITY)]
    Capacity(usize),
    /// A guest's mailbox size out of range.
    #[error("a client's mailbox must hold from 1 to {max} packets, not {0}", max = Shape::CAPACITIES.end())]
    GuestCapacity(usize),
    /// A guest's longest packet out of range.
    #[error("a client's longest packet must be from {min} to {max} bytes, not {0}", min = Shape::LENGTHS.start(), max = Shape::LENGTHS.end())]
    GuestLength(u32),
    /// The system refused a guest's memory, or the guest has not sealed it.
    #[error("cannot use a client's shared memory: {0}")]
    Memory(std::io::Error),
    /// The thread that wakes guests did not start.
    #[error("cannot start the thread that wakes clients: {0}")]
    Porter(std::io::Error),
    /// No client can join until one has left and its packets have gone.
    #[error("an arbiter serves at most {MAX_CLIENTS} clients at once")]
    TooManyClients,
    /// A sink with nobody behind it.
    #[error("there must be at least one dispatcher")]
    NoDispatchers,
    /// The arbiter was closed or dropped.
    #[error("the arbiter has stopped")]
    Closed,
    /// The arbiter's thread did not start.
    #[error("cannot start the arbiter's thread: {0}")]
    Thread(#[from] fairwire_metronome::Error),
}

/// Why a request was not taken. The packet is still the caller's.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SendError {
    /// The client is ahead of its share of the link, or of the arbiter.
    #[error("the client's mailbox is full")]
    Full,
    /// The arbiter was closed or dropped.
    #[error("the arbiter has stopped")]
    Closed,
}

//! Where packets go when the arbiter is done with them.

use fairwire_mailbox::Parcel;
use fairwire_sched::{ClassId, Departure, Dropped, Nanos};

use crate::{Reply, Request};

/// Takes what a scan releases or drops, in the thread that runs the scan.
///
/// A scan works in batches: it asks for the [`room`](Self::room), calls [`depart`](Self::depart)
/// no more often than that, and calls [`flush`](Self::flush) if it passed on anything.
pub trait Sink {
    /// How many more packets may leave. At zero the link pauses, and packets stay in their queues.
    fn room(&mut self) -> usize {
        usize::MAX
    }

    /// Takes a packet to send.
    fn depart(&mut self, packet: Departure<u32>);

    /// Takes a packet to free, whatever the room.
    fn discard(&mut self, packet: Dropped<u32>);

    /// Ends a batch.
    fn flush(&mut self) {}

    /// Whether it holds so many discarded packets that the arbiter must stop collecting requests.
    fn is_jammed(&mut self) -> bool {
        false
    }

    /// Copies a frame that a [`guest`](crate::guest) hands over, and returns the request for the
    /// copy, which is queued in `class`. `None` drops the frame as [`Full`](fairwire_sched::Cause).
    fn adopt(&mut self, _frame: Parcel<'_>, _class: ClassId, _now: Nanos) -> Option<Request> {
        None
    }

    /// For the accounts: a grant or a drop is on its way back to a client, or a guest's frame was
    /// dropped with no copy made.
    fn replied(&mut self, _reply: Reply) {}
}

/// Keeps a record of everything, for tests and simulations.
impl Sink for Vec<Result<Departure<u32>, Dropped<u32>>> {
    fn depart(&mut self, packet: Departure<u32>) {
        self.push(Ok(packet));
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        self.push(Err(packet));
    }
}

/// For an arbiter whose clients all take grants, or whose handles need no freeing.
impl Sink for () {
    fn depart(&mut self, _: Departure<u32>) {}

    fn discard(&mut self, _: Dropped<u32>) {}
}

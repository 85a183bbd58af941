//! Where packets go when the arbiter is done with them.

use fairwire_sched::{Departure, Dropped};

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

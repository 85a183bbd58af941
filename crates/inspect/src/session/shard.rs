//! The right to change what is kept of some flows, which stands in for a lock on each.

use std::sync::OnceLock;

use qcell::{QCell, QCellOwner};

use super::worker::State;

/// The key to the flows that were first inspected with it. It holds none of their memory.
///
/// One thread needs one. With workers, each set of flows that moves between them has its own.
#[derive(Default)]
pub struct Shard(QCellOwner);

/// A flow's state, which is kept only between two packets that are both wanted.
#[derive(Default)]
pub(super) struct Progress(OnceLock<QCell<Option<Box<State>>>>);

impl Progress {
    /// Panics unless `shard` is the first that opened it.
    #[inline]
    pub fn open<'a>(&'a self, shard: &'a mut Shard) -> &'a mut Option<Box<State>> {
        let cell = self.0.get_or_init(|| shard.0.cell(None));
        shard.0.rw(cell)
    }

    pub fn take(&mut self) -> Option<Box<State>> {
        self.0.take()?.into_inner()
    }
}

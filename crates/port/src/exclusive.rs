//! One side of one queue, which one thread uses at a time.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

/// Taken once a batch, and uncontended in normal use. It shares no cache line with its neighbours.
#[repr(align(128))]
pub(crate) struct Exclusive<T>(Mutex<T>);

impl<T> Exclusive<T> {
    pub fn new(side: T) -> Self {
        Self(Mutex::new(side))
    }

    pub fn enter(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn try_enter(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(side) => Some(side),
            Err(TryLockError::Poisoned(side)) => Some(side.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

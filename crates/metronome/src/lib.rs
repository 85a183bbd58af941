//! When to poll, sleep or block, and the race for a queue.

pub mod clock;
mod lock;

pub use lock::{Guard, TryLock};

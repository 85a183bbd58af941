//! Taking turns among tests that depend on the real clock.

use std::fs::File;

/// The right to the real clock, until it is dropped.
#[must_use = "the turn ends when this is dropped"]
#[derive(Debug)]
pub struct Turn {
    _lock: File,
}

/// Waits until no other test of this workspace, in any thread or process, holds a turn.
///
/// # Panics
/// If this crate's manifest, which serves as the lock, cannot be opened or locked.
pub fn take_turn() -> Turn {
    let lock = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"))
        .expect("the testbed's manifest is readable");
    lock.lock().expect("the testbed's manifest can be locked");
    Turn { _lock: lock }
}

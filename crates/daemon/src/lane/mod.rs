//! One direction of the pipeline. It has no thread and reads no clock: `now` is an argument.
//!
//! 1. An [`Intake`], one for each retrieving thread, parses frames, gives control traffic its
//!    express class, classifies the rest, cuts offloaded frames, and charges each its length.
//!    If a rule asks for an application or a host, it also shows each frame to the link's
//!    [`Inspection`], and keeps a flow in order when that moves it to another class.
//! 2. The frames reach the arbiter through the intake's mailbox, or directly if the same thread
//!    holds the outlet.
//! 3. The [`Outlet`] scans, frees what was dropped, writes ECN marks, counts, and offers what was
//!    released to a port. While the port refuses, nothing more is released.
//!
//! An intake loses nothing, so every frame ends in the outlet's [`Counters`] as sent or dropped.
//! A frame that was cut counts once for each piece. A [`Handover`] gives a running lane another
//! policy.

mod counters;
mod delays;
mod inspection;
mod intake;
mod lineage;
mod moving;
mod offloaded;
mod outlet;

use fairwire_buffer::{Capacity, MAX_FRAME};
use fairwire_sched::Limits;

pub use counters::{Account, CAUSES, Counters, Ledger};
pub use delays::{Delays, Histogram};
pub use inspection::Inspection;
pub use intake::Intake;
pub use lineage::Lineage;
pub use outlet::{Credits, Foundation, Handover, Outlet, Watcher};

/// How many frames an intake's mailbox holds.
pub const MAILBOX: usize = 4096;

/// Why a lane could not be built.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The class tree is not valid.
    #[error(transparent)]
    Tree(#[from] fairwire_sched::Error),
    /// The arbiter takes no more clients.
    #[error(transparent)]
    Client(#[from] fairwire_arbiter::Error),
    /// There is no room for the frames that the queues may hold.
    #[error(transparent)]
    Pool(#[from] fairwire_buffer::Error),
}

/// What a lane can hold of the pool: full queues, and what is on its way into them.
pub fn capacity(limits: Limits, intakes: usize) -> Capacity {
    // A full mailbox, and as much again that waits in the intake as pieces.
    let in_flight = (2 * MAILBOX + moving::HELD_FRAMES) * intakes;
    Capacity {
        frames: limits.packets.saturating_add(in_flight as u32),
        bytes: limits.bytes + (intakes * (64 * MAX_FRAME + moving::HELD_BYTES)) as u64,
    }
}

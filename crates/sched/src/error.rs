//! Why a tree, or a change to one, is refused.

use crate::{Class, ClassId, Limits, MAX_CLASSES, MAX_DEPTH};

/// A value or a change that the scheduler refuses. Nothing has changed when one is returned.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A rate out of range, in bits a second.
    #[error("a rate must be from 1 kbit/s to 100 Tbit/s, not {0} bit/s")]
    Rate(u64),
    /// A weight out of range.
    #[error("a weight must be from 1 to 1,000,000, not {0}")]
    Weight(u32),
    /// A name that is not an algorithm's.
    #[error("there is no algorithm {0:?}: choose qfq+, qfq, wf2q+, drr or fifo")]
    Algorithm(String),
    /// A pool with no room, or too much.
    #[error(
        "the pool must hold from 1 to {} packets, and at least one byte",
        Limits::MAX_PACKETS
    )]
    Limits,
    /// More classes than [`MAX_CLASSES`].
    #[error("a tree holds at most {MAX_CLASSES} classes")]
    TooManyClasses,
    /// A class deeper than [`MAX_DEPTH`].
    #[error("class {} is nested more than {MAX_DEPTH} deep", .0.0)]
    TooDeep(ClassId),
    /// A class listed before its parent.
    #[error("class {} must come after its parent", .0.0)]
    Parent(ClassId),
    /// A priority out of range.
    #[error("the priority of class {} must be from 0 to {}", .0.0, Class::LAST_PRIORITY)]
    Priority(ClassId),
    /// A FIFO with no room.
    #[error("the queue of class {} must hold at least one packet", .0.0)]
    NoRoom(ClassId),
    /// A class that delegates to nobody.
    #[error("class {} has no children to borrow in its place", .0.0)]
    Childless(ClassId),
    /// A class that was never added, or was removed.
    #[error("there is no class {}", .0.0)]
    Unknown(ClassId),
    /// A class that cannot be removed yet.
    #[error("class {} still has packets or children", .0.0)]
    InUse(ClassId),
}

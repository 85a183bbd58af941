//! The standard library's primitives, or loom's when the crate is being model-checked.

#[cfg(loom)]
use loom::sync as source;
#[cfg(not(loom))]
use std::sync as source;

pub(crate) use source::atomic::{AtomicBool, AtomicU64, fence};
pub(crate) use source::{Mutex, MutexGuard};

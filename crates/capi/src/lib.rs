//! The C library. `include/fairwire.h` is generated from this crate, comments included.
//!
//! Every call takes the same steps:
//!
//! 1. `status` starts catching panics.
//! 2. `pointer` turns the arguments into references, and refuses NULL.
//! 3. The Rust library does the work, a batch at a time.
//! 4. `status` turns a failure into a code, and keeps its message for the calling thread.
//!
//! Every function has one contract with its caller: a pointer is NULL, or valid for its type and
//! count, and an object that is not said to be shared is used by one thread at a time.

// The whole crate is the boundary: C's names, C's pointers, and the one contract above.
#![allow(non_camel_case_types, unsafe_code, clippy::missing_safety_doc)]

#[cfg(panic = "abort")]
compile_error!("the C library turns panics into error codes, which needs panic = \"unwind\"");

mod client;
mod frames;
mod grants;
mod object;
mod packet;
mod pointer;
mod queue;
mod runner;
mod scheduler;
mod status;
mod tree;

use std::ffi::c_char;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn fairwire_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The time on CLOCK_MONOTONIC, which is the clock of a runner.
#[unsafe(no_mangle)]
pub extern "C" fn fairwire_now() -> u64 {
    fairwire_metronome::clock::now()
}

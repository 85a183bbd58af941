//! The policies in virtual time, and on threads.

#![cfg(not(loom))]

mod options;
mod policies;
mod rig;
mod starvation;
mod threads;

//! What tests need from the machine: programs, public captures, and the clock to themselves.
//!
//! Each request either succeeds or skips the test with a reason. A skip fails when `CI` is set.

mod namespace;
mod needs;
mod turn;

pub use namespace::{Namespace, Process, eventually, veth};
pub use needs::{corpus, has_programs, skip};
pub use rustix::process::Signal;
pub use turn::{Turn, take_turn};

//! The applications over in-memory ports, and on real interfaces.

mod esp;
mod examples;
mod forwarder;
mod live;
mod monitor;
mod rig;

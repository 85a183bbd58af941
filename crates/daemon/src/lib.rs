//! A configuration wired into a pipeline.
//!
//! A [`lane`] is one direction of it, from received frames to frames ready to send, with no thread
//! or clock. A [`Simulation`] drives a lane in virtual time.

pub mod lane;
mod simulation;

pub use simulation::Simulation;

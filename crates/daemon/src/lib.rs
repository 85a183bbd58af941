//! A configuration wired into a pipeline.
//!
//! A [`lane`] is one direction of it, from received frames to frames ready to send, with no thread
//! or clock. A [`Simulation`] drives a lane in virtual time, and a [`live::Shaper`] drives two
//! between ports. A [`crew`] inspects the flows that rules ask about, and [`control`] makes a
//! service of a shaper.

pub mod clients;
pub mod control;
pub mod crew;
pub mod lane;
pub mod live;
mod simulation;

pub use simulation::Simulation;

//! The controller in virtual time, and the runner on real threads.
#![cfg(not(loom))]

mod adaptive;
mod paper;
mod runner;
mod world;

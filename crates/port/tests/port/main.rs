//! Ports in memory and on veth pairs, through the `Port` trait.

mod cables;
mod frames;
mod memory;
mod settings;

//! Ports in memory and on veth pairs, through the `Port` trait.

mod cables;
#[cfg(feature = "dpdk")]
mod dpdk;
mod frames;
mod memory;
mod pairs;
mod settings;
mod testpmd;

//! Ports in memory and on veth pairs, through the `Port` trait.

mod bridge;
mod cables;
#[cfg(feature = "dpdk")]
mod dpdk;
mod egress;
mod frames;
mod memory;
mod pairs;
mod settings;
mod testpmd;
mod upsets;

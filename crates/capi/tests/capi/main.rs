//! The library as C programs meet it: installed under a prefix, and found by pkg-config.

mod client;
mod dpdk;
mod header;
mod installed;
mod programs;

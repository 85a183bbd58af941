//! The manual's Rust examples, as this crate's documentation tests.

#[cfg(doctest)]
include!(concat!(env!("OUT_DIR"), "/pages.rs"));

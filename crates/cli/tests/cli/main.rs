//! The `fairwire` command, run as its users run it.

mod sandbox;
mod simulate;
mod simulate_corpus;

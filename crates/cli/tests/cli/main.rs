//! The `fairwire` command, run as its users run it.

mod cases;
mod demo;
mod import;
mod inspect;
mod inspect_corpus;
mod limits;
mod package;
mod preview;
mod run;
mod sandbox;
mod simulate;
mod simulate_corpus;
mod wait;

//! The measurements behind `fairwire bench`.
//!
//! A [`Suite`] is parsed from the command line, drives the code that users run, and hands each
//! result to the caller as a [`Row`]. A run that loses or reorders a packet fails instead of
//! giving a figure.

pub mod cores;
pub mod meter;
mod report;

mod stalls;

pub use report::{Report, Row};

/// Why a measurement gave no figure.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What to measure.
#[derive(Debug, clap::Subcommand)]
pub enum Suite {
    /// What it costs one core to read memory that another is writing
    Stalls(stalls::Args),
}

impl Suite {
    /// Measures, and calls `print` with each row as soon as it is known.
    pub fn run(self, mut print: impl FnMut(&Row) -> std::io::Result<()>) -> Result<(), Error> {
        let report = &mut Report::new(&mut print);
        match self {
            Self::Stalls(args) => stalls::run(&args, report),
        }
    }
}

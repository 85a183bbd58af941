//! The measurements behind `fairwire bench`.
//!
//! A [`Suite`] is parsed from the command line, drives the code that users run, and hands each
//! result to the caller as a [`Row`]. A run that loses or reorders a packet fails instead of
//! giving a figure.

pub mod cores;
pub mod mailbox;
pub mod meter;
mod report;

mod circulate;
mod contest;
mod experiments;
mod pipeline;
mod processes;
mod sched;
mod service;
mod shares;
mod spread;
mod stalls;
mod subscribers;
mod tree;
mod wait;
mod workload;

pub use report::{Report, Row};

/// Why a measurement gave no figure.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What to measure.
#[derive(Debug, clap::Subcommand)]
pub enum Suite {
    /// Decisions a second among flat, weighted classes, in memory
    Sched(sched::Args),
    /// Decisions a second in a tree whose every leaf has a maximum, in memory
    Tree(tree::Args),
    /// Words a second through one mailbox between two cores
    Mailbox(mailbox::Args),
    /// Packets a second against the number of clients, beside one lock, in memory
    Clients(experiments::ClientsArgs),
    /// Packets a second from a client in another process, or from a thread, in memory
    Processes(processes::Args),
    /// The shares of two floods weighted 10 to 1, beside one lock, in memory
    Split(experiments::SplitArgs),
    /// A light flow's delay, alone or among floods, beside one lock, in memory
    Delay(experiments::DelayArgs),
    /// Frames a second through parser, classifier, flow queues and tree for many subscribers, in memory
    Subscribers(subscribers::Args),
    /// The longest pause in forwarding while the daemon reloads many subscribers, in memory
    Reload(service::Args),
    /// The forwarding that is lost to reading the statistics of many subscribers, in memory
    Status(service::Args),
    /// What it costs one core to read memory that another is writing
    Stalls(stalls::Args),
    /// CPU, delay and loss of each way to wait, in memory or on veth
    Wait(wait::Args),
    /// Packets a second dispatched to one idle worker, in memory
    Spread(spread::dispatch::Args),
    /// Throughput and latency of deep inspection on workers, on a capture in memory or modelled
    Dpi(spread::harness::Args),
}

impl Suite {
    /// Measures, and calls `print` with each row as soon as it is known.
    pub fn run(self, mut print: impl FnMut(&Row) -> std::io::Result<()>) -> Result<(), Error> {
        let report = &mut Report::new(&mut print);
        match self {
            Self::Sched(args) => sched::run(&args, report),
            Self::Subscribers(args) => subscribers::run(&args, report),
            Self::Reload(args) => service::reload(&args, report),
            Self::Status(args) => service::status(&args, report),
            Self::Tree(args) => tree::run(&args, report),
            Self::Mailbox(args) => mailbox::run(&args, report),
            Self::Clients(args) => experiments::clients(&args, report),
            Self::Processes(args) => processes::run(&args, report),
            Self::Split(args) => experiments::split(&args, report),
            Self::Delay(args) => experiments::delay(&args, report),
            Self::Stalls(args) => stalls::run(&args, report),
            Self::Wait(args) => wait::run(&args, report),
            Self::Spread(args) => spread::dispatch::run(&args, report),
            Self::Dpi(args) => spread::harness::run(&args, report),
        }
    }
}

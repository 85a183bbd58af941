//! One arbiter that schedules the packets of many clients, after section 3 of the PSPAT paper.
//!
//! The arbiter never touches a packet. What flows through it is a [`Request`], which names one:
//!
//! 1. A [`Client`] puts the request in its own mailbox, with no lock and no system call.
//! 2. [`Arbiter::scan`] collects the requests of every active client into one scheduler,
//! 3. and then releases those that the link has time for.
//! 4. A [`Sink`] sends them in the arbiter's thread, or passes them to [`Dispatcher`] threads. A
//!    client may instead ask for [`Grant`]s, and send its packets itself.
//!
//! A scan is a plain function of the time, so it runs as well in virtual time as in the thread that
//! [`Arbiter::spawn`] starts. A client may also be in another process, as a [`guest`].
//!
//! ```
//! use fairwire_arbiter::{Arbiter, Options, Request};
//! use fairwire_arbiter::sched::{Nanos, Rate, Tree, Weight};
//!
//! let mut arbiter = Arbiter::new(&Tree::new(Rate::from_bits_per_second(1_000_000_000)?))?;
//! let mut client = arbiter.clients().join(Options::weighted(Weight::ONE))?;
//! client.send(Request::new(7, 1250)?)?;
//! client.send(Request::new(8, 1250)?)?;
//!
//! // 1,250 bytes last 10 µs on this link.
//! let mut sent = Vec::new();
//! arbiter.scan(Nanos(0), &mut sent);
//! assert_eq!(arbiter.next_departure(), Some(Nanos(10_000)));
//! arbiter.scan(Nanos(10_000), &mut sent);
//! assert_eq!(sent.iter().flatten().map(|packet| packet.handle).collect::<Vec<_>>(), [7, 8]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arbiter;
mod bell;
mod bundle;
mod client;
mod dispatch;
mod error;
pub mod guest;
mod lobby;
mod options;
mod release;
mod reply;
mod request;
mod roster;
mod running;
mod seat;
mod sink;
mod status;
mod ticket;
mod token;
mod watch;

pub use fairwire_metronome::{Settings, Wait};
pub use fairwire_sched as sched;

pub use arbiter::{Arbiter, Heirs, Scan, Successor};
pub use client::{Client, Receipt};
pub use dispatch::{Dispatcher, Dispatchers};
pub use error::{Error, SendError};
pub use lobby::{Clients, MAX_CLIENTS};
pub use options::Options;
pub use reply::{Grant, Reply};
pub use request::Request;
pub use running::Running;
pub use sink::Sink;

/// How long a thread with nothing to do keeps looking before it blocks, in nanoseconds: the
/// paper's T<sub>w</sub>.
const SPIN: u64 = 20_000;

/// The least time between two looks at an emptied mailbox, in nanoseconds: the paper's
/// Δ<sub>A</sub> and Δ<sub>D</sub>.
pub const READ_INTERVAL: u64 = 1000;

//! Decides which packet leaves a link next, and when.
//!
//! A [`Tree`] describes the link and its classes, and a [`Scheduler`] runs it. A packet passes
//! through, in order:
//!
//! 1. the pool, which is bounded, and where the longest queue pays for an overflow;
//! 2. its class's queue: one FIFO, or a queue for each flow under CoDel;
//! 3. an [`Algorithm`] at each level of the tree, within the minimums and maximums;
//! 4. the link clock, which releases it when the packet before it has left.
//!
//! There is no thread, clock or I/O here. The time is an argument, and a packet is whatever
//! handle the caller chooses.
//!
//! ```
//! use fairwire_sched::{Class, Nanos, Packet, Rate, Scheduler, Tree, Weight};
//!
//! let mut tree = Tree::new(Rate::from_bits_per_second(1_000_000_000)?);
//! let gold = tree.add(Class { weight: Weight::new(3)?, ..Class::default() });
//! let bulk = tree.add(Class::default());
//! let mut scheduler = Scheduler::new(&tree)?;
//!
//! let mut dropped = Vec::new();
//! let burst = (0..1000).flat_map(|n| [gold, bulk].map(|class| Packet::new(n, class, 1250)));
//! scheduler.enqueue(Nanos(0), burst, &mut dropped);
//!
//! // A packet lasts 10 µs, so 400 of them start in the first 4 ms.
//! let mut sent = [0, 0];
//! scheduler.dequeue(Nanos(3_999_999), usize::MAX, &mut dropped, |packet| {
//!     sent[packet.class.index()] += 1;
//! });
//! assert_eq!(sent[0] + sent[1], 400);
//! assert!((297..=303).contains(&sent[0]));
//! # Ok::<(), fairwire_sched::Error>(())
//! ```

mod algorithm;
pub mod bounds;
mod error;
mod flat;
mod hierarchy;
mod overhead;
mod pace;
mod packet;
mod queue;
mod rivals;
mod scheduler;
mod tree;
mod units;

pub use algorithm::{Algorithm, Kind, Turn};
pub use bounds::Bound;
pub use error::Error;
pub use overhead::{Cells, Overhead};
pub use pace::Policer;
pub use packet::{Cause, Departure, Dropped, MAX_LEN, Packet};
pub use scheduler::Scheduler;
pub use tree::{Class, Limits, MAX_CLASSES, MAX_DEPTH, Minimum, Queue, Tree};
pub use units::{ClassId, Nanos, Rate, Weight};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/scheduler.md")]
struct Manual;

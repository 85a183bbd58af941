//! Runs a per-packet function on many workers, with per-flow state that needs no lock.
//!
//! Flows are hashed into *bundles*. Each bundle has one state, which one worker at a time holds.
//!
//! 1. The [`Dispatcher`] posts packets, a burst at a time, to a *desk*: one for each worker, or one
//!    for them all, as the [`Policy`] says.
//! 2. A [`Worker`] visits a desk and claims some packets, with the states of their bundles.
//! 3. It runs the user's [`Work`] on them, with no lock held.
//! 4. At its next visit it hands back the states, and the outputs go to the dispatcher.
//!
//! A [`Spreader`] is a dispatcher whose workers run on Metronome's threads. The policies are those
//! of "Packet Scheduling for Deep Packet Inspection on Multi-Core Architectures" (Nelms and Ahamad,
//! ANCS 2010), and the default builds on them.
//!
//! ```
//! use std::collections::HashMap;
//! use fairwire_spread::{Options, Settings, Spreader, Work};
//!
//! /// Reports each flow as it passes 1,000 bytes.
//! struct Meter;
//!
//! impl Work for Meter {
//!     type Packet = (u32, u64);
//!     type State = HashMap<u32, u64>;
//!     type Output = u32;
//!
//!     fn flow(&(flow, _): &Self::Packet) -> u32 {
//!         flow
//!     }
//!
//!     fn process(&mut self, totals: &mut Self::State, (flow, len): Self::Packet) -> Option<u32> {
//!         let total = totals.entry(flow).or_default();
//!         *total += len;
//!         (*total >= 1000 && *total - len < 1000).then_some(flow)
//!     }
//! }
//!
//! let options = Options { workers: 2, ..Options::default() };
//! let mut spreader = Spreader::start(&options, &Settings::default(), |_| Meter, |_| HashMap::new())?;
//! let mut large = Vec::new();
//! for packet in [(7, 600), (8, 600), (7, 600)] {
//!     spreader.send(packet, |flow| large.push(flow));
//! }
//! spreader.finish(|flow| large.push(flow));
//! assert_eq!(large, [7]);
//! # Ok::<(), fairwire_spread::Error>(())
//! ```

#![forbid(unsafe_code)]

mod bell;
mod bundles;
mod desk;
mod dispatcher;
mod error;
#[cfg(all(test, loom))]
mod models;
mod office;
mod options;
mod pace;
mod ready;
mod spreader;
mod sync;
mod work;
mod worker;

pub use dispatcher::{Dispatcher, assemble};
pub use error::Error;
pub use fairwire_metronome::{Polled, Settings, Wait};
pub use options::{Options, Policy};
pub use spreader::{Finished, Spreader};
pub use work::Work;
pub use worker::Worker;

//! When to poll, sleep or block, and the race for a queue.
//!
//! A [`Runner`] drives anything that can be polled, a [`Queue`], on CPU in proportion to its load.
//! Each of its threads goes round one loop:
//!
//! 1. Race for a queue with a [`TryLock`], and poll it until it is drained: the *busy period*.
//! 2. Tell the queue's [`Controller`](control::Controller) what happened, and get a plan.
//! 3. Spin, sleep or block as the plan says: the *vacation*.
//!
//! This is Metronome (Faltelli, Belocchi, Quaglia, Pontarelli and Bianchi, CoNEXT 2020), whose rule
//! is [`Wait::Metronome`]. The default, [`Wait::Adaptive`], builds on it.
//!
//! ```
//! use std::sync::mpsc;
//! use fairwire_metronome::{Polled, Queue, Runner, Settings};
//!
//! struct Doubler(mpsc::Receiver<u32>, mpsc::Sender<u32>);
//!
//! impl Queue for Doubler {
//!     fn poll(&mut self, _now: u64) -> Polled {
//!         let answered = self.0.try_iter().take(32).map_while(|n| self.1.send(2 * n).ok());
//!         Polled::burst(answered.count(), 32)
//!     }
//! }
//!
//! let ((ask, questions), (reply, answers)) = (mpsc::channel(), mpsc::channel());
//! let runner = Runner::start(vec![Doubler(questions, reply)], &Settings::default())?;
//! ask.send(21)?;
//! assert_eq!(answers.recv()?, 42);
//! runner.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod clock;
pub mod control;
mod error;
mod event;
mod lock;
mod placement;
mod queue;
mod runner;
mod settings;
mod station;
mod stats;
mod sys;
mod timer;
mod worker;

pub use error::Error;
pub use event::Event;
pub use lock::{Guard, TryLock};
pub use placement::{allowed_cpus, interface_node, pin};
pub use queue::{Polled, Queue};
pub use runner::Runner;
pub use settings::{Settings, Wait};
pub use stats::Stats;

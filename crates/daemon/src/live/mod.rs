//! Both lanes, between two ports, on the real clock.
//!
//! 1. `link` opens the interfaces, and keeps watch on them.
//! 2. `plan` deals the ports' receive queues out to relays.
//! 3. Metronome's threads poll each `relay`. It receives into its intakes, then races for each
//!    lane's outlet: the winner scans and sends, and a loser posts to its mailbox.
//! 4. The [`Shaper`] owns all of that, and drains the queues when it stops.
//! 5. To reload or to read the queues, it leaves an `errand` for the relays and rings their `bell`s.

mod bell;
mod claim;
mod endpoint;
mod errand;
mod error;
mod link;
mod plan;
mod pulse;
mod relay;
mod shaper;

pub use endpoint::Opener;
pub use error::Error;
pub use plan::pool;
pub(crate) use shaper::Aside;
pub use shaper::{Prepared, RollCall, Shaper, Totals, reload_wants_nice};

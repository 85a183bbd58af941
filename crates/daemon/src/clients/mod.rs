//! Clients in other processes: who may connect, and what they hold.
//!
//! 1. `listener` owns the Unix socket.
//! 2. `hall` takes each connection, checks its user and its hello against the [`Rules`], and has a
//!    lane's arbiter seat it as a [guest](fairwire_arbiter::guest). From then on, packets pass
//!    between the client and the arbiter alone. The hall only passes on a parked client's call.
//! 3. `accounts` counts each user's clients and memory, until the last packet of a client that has
//!    gone has left. Then it unmaps the memory, in a thread where that delays nobody.

mod accounts;
mod hall;
mod listener;
mod rules;
mod server;

use std::io;
use std::path::PathBuf;

use fairwire_arbiter::Clients;
use fairwire_arbiter::guest::Mode;

pub use accounts::Usage;
pub(crate) use listener::peer_user;
pub use rules::Rules;
pub use server::Server;

/// The way into one direction's arbiter.
pub struct Gate {
    /// Seats the clients.
    pub clients: Clients,
    /// Has the arbiter scan soon. One that runs [by itself](fairwire_arbiter::Arbiter::spawn)
    /// needs nothing here.
    pub wake: Box<dyn Fn() + Send>,
    /// A mode that this link cannot serve, and why.
    pub refuses: Option<(Mode, &'static str)>,
}

/// Why clients cannot be served.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The socket could not be made.
    #[error("cannot listen for clients on {}: {cause}; `socket` under [clients] sets the path", path.display())]
    Listen {
        /// The socket.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// A live process has the socket.
    #[error("another process listens on {}: stop it, or set another `socket` under [clients]", .0.display())]
    Taken(PathBuf),
    /// An entry of `allow` names nobody.
    #[error("[[clients.allow]] names the user `{0}`, who does not exist here")]
    UnknownUser(String),
    /// A reload would open, close or move the socket.
    #[error("adding or removing [clients], or changing its `socket`, needs a restart")]
    Moved,
    /// A thread or a descriptor was refused.
    #[error("cannot serve clients: {0}")]
    System(#[from] io::Error),
}

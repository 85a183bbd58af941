//! A shaper as a service: reloading it, and watching it.
//!
//! One thread runs the [`Daemon`], and takes requests in turn from signals, from the control
//! `socket` and from the `http` server of `metrics`. It `gather`s a [`Status`] with the help of
//! `rates`, and keeps `systemd` informed. A [`Remote`] is the other end of the control socket.

mod daemon;
mod door;
mod gather;
mod heap;
mod http;
mod inbox;
mod metrics;
mod rates;
mod reload;
mod remote;
mod socket;
mod status;
mod systemd;
mod wire;

use std::io;
use std::net::SocketAddr;

pub use daemon::Daemon;
pub use inbox::{Handle, Inbox, channel};
pub use reload::Reloaded;
pub use remote::{Choice, Remote, RemoteError};
pub use status::{Class, Lane, PERCENTILES, Port, Status, Summary, Thread, Traffic};

/// Why a daemon cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Forwarding failed.
    #[error(transparent)]
    Live(#[from] crate::live::Error),
    /// The address for metrics is taken, or is not this host's.
    #[error("cannot serve metrics on {0}: {1}")]
    Metrics(SocketAddr, io::Error),
    /// The system refused a socket or a thread.
    #[error("cannot open the control socket: {0}")]
    Control(io::Error),
}

//! Why forwarding cannot start or go on.

use std::io;

use fairwire_config::Direction;

/// Why forwarding cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The threads that name flows could not be started.
    #[error(transparent)]
    Crew(#[from] crate::crew::Error),
    /// The configuration names no interfaces.
    #[error(
        "no interfaces to run on: add `between = [\"wan0\", \"lan0\"]` or `egress = \"eth0\"` under [link]"
    )]
    NoInterfaces,
    /// AF_XDP was asked for beside another kind of port.
    #[error("`io = \"af-xdp\"` needs an interface at both ends: remove it")]
    XdpAlone,
    /// Both names are of one interface.
    #[error("`between` names {0} twice: it needs two interfaces")]
    SameInterface(String),
    /// The interfaces are two paths of one link.
    #[error(
        "{0} and {1} are in the same bond or switch: name the two sides of a link, or put them in a Linux bridge"
    )]
    Bonded(String, String),
    /// The kernel has begun to forward between the interfaces.
    #[error("{0} and {1} have joined one bridge or bond, so frames would cross twice: start again")]
    Joined(String, String),
    /// Another daemon has the interface.
    #[error("another fairwire, process {process}, is running on {name}: stop it first")]
    Taken {
        /// The interface.
        name: String,
        /// The other's process id.
        process: i32,
    },
    /// An interface no longer exists.
    #[error("{0} was removed: start again once it is back")]
    Removed(String),
    /// A port failed in a way that waiting will not mend.
    #[error("forwarding {direction} failed: {cause}")]
    Io {
        /// The lane that met the failure.
        direction: Direction,
        /// The system's reason.
        cause: io::Error,
    },
    /// A port could not be opened.
    #[error(transparent)]
    Port(#[from] fairwire_port::Error),
    /// The pool could not be made.
    #[error(transparent)]
    Pool(#[from] fairwire_buffer::Error),
    /// Clients in other processes cannot be served.
    #[error(transparent)]
    Clients(#[from] crate::clients::Error),
    /// A lane could not be built.
    #[error(transparent)]
    Lane(#[from] crate::lane::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] fairwire_metronome::Error),
    /// A forwarding thread panicked.
    #[error("a forwarding thread failed")]
    Panicked,
}

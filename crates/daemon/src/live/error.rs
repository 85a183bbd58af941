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
    #[error("no interfaces to run on: add `between = [\"wan0\", \"lan0\"]` under [link]")]
    NoInterfaces,
    /// This build cannot open the port.
    #[error("this build of fairwire cannot open {0}")]
    Unsupported(String),
    /// AF_XDP was asked for beside another kind of port.
    #[error("`io = \"af-xdp\"` needs an interface at both ends: remove it")]
    XdpAlone,
    /// Both names are of one interface.
    #[error("`between` names {0} twice: it needs two interfaces")]
    SameInterface(String),
    /// The kernel already forwards between the interfaces.
    #[error(
        "{0} and {1} are in the same bridge or bond, so frames would cross twice: \
         take them out with `ip link set {0} nomaster` and `ip link set {1} nomaster`"
    )]
    Bridged(String, String),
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
    /// A lane could not be built.
    #[error(transparent)]
    Lane(#[from] crate::lane::Error),
    /// The threads could not be started.
    #[error(transparent)]
    Threads(#[from] fairwire_metronome::Error),
    /// The forwarding threads no longer poll.
    #[error("a forwarding thread hangs")]
    Hung,
    /// A forwarding thread panicked.
    #[error("a forwarding thread failed")]
    Panicked,
}

//! What can go wrong.

use std::io;
use std::path::PathBuf;

use fairwire_arbiter::SendError;

/// Why there is no client.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// No daemon listens on the socket, this user may not open it, or no answer came in time.
    #[error("cannot reach a daemon at {}: {cause}", socket.display())]
    Unreachable {
        /// The socket's path.
        socket: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The daemon said no, or would have.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// What answered is not a daemon that this library knows.
    #[error("what listens on the socket is not a fairwire daemon of this version")]
    Protocol,
    /// The shared memory could not be mapped.
    #[error("cannot map the client's shared memory: {0}")]
    Memory(io::Error),
}

/// A daemon's no.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// For programs.
    pub reason: Reason,
    /// For people. It holds no control character.
    pub message: String,
}

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reason {
    /// The options are out of range, or ask for what this daemon cannot do.
    Invalid,
    /// The user may not connect, or not in this way, or has no such class.
    Forbidden,
    /// The user has too many clients or too much memory, or the daemon has. Later may do.
    Limit,
}

impl Reason {
    /// A refusal of this kind.
    pub fn because(self, message: impl ToString) -> Refusal {
        Refusal {
            reason: self,
            message: message.to_string().replace(char::is_control, "?"),
        }
    }
}

/// The daemon has stopped, died or dismissed the client. Every handle that has not come back is the
/// caller's again.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
#[error("the connection to the daemon is closed")]
pub struct Closed;

/// Why a frame was not taken.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum FrameError {
    /// The client is ahead of its share of the link.
    #[error("the client's mailbox is full")]
    Full,
    /// As [`Closed`].
    #[error("{}", Closed)]
    Closed,
    /// The frame is shorter than an Ethernet header, or longer than the client's buffers.
    #[error("a frame must have from 14 bytes to the client's `max_len`, not {0}")]
    Length(usize),
}

impl From<SendError> for FrameError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::Full => Self::Full,
            SendError::Closed => Self::Closed,
        }
    }
}

//! Clients in other processes, which the arbiter does not trust.
//!
//! A guest is a client of one class whose mailboxes lie in memory that only it and the arbiter
//! share. The two processes also hold the ends of a Unix socket, which carries nothing but wake-ups.
//!
//! | in the arbiter's process | in the guest's |
//! |---|---|
//! | [`Clients::invite`](crate::Clients::invite) makes the memory | |
//! | its owner passes on the [`Offer`] | [`Remote::attach`] maps and seals it |
//! | [`Clients::host`](crate::Clients::host) checks the seal, and gives it a seat | |
//! | its owner calls [`Guest::answer`] whenever the socket is readable | it sends as any client does |
//!
//! Whatever a guest writes in its memory, its class is the seat's, each slot is read once, a length
//! is checked before it is used, and one scan does a bounded amount of work for all guests together.
//! No scan waits for a guest's page, or makes a system call on its socket.

mod host;
mod layout;
mod remote;
mod visit;

pub use fairwire_mailbox::{Buffers, Parcel};

pub use host::{Guest, Invitation, Lease, Offer};
pub use layout::{Layout, Mode, Shape};
pub use remote::Remote;
pub(crate) use visit::{BUDGET, Visit};

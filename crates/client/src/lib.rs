//! Sends through a fairwire daemon from another process, with no system call for a packet.
//!
//! A client connects to the daemon's Unix socket, names a class, and gets shared memory of its own.
//! Then it does one of two things:
//!
//! - [`Frames`] hands over Ethernet frames, which the daemon schedules and sends.
//! - [`Grants`] asks for leave to send so many bytes, and sends by itself when that is granted.
//!
//! ```no_run
//! use std::net::UdpSocket;
//! use std::time::Duration;
//!
//! use fairwire_client::{Grants, Options, Request};
//!
//! let socket = UdpSocket::bind("127.0.0.1:0")?;
//! let mut client = Grants::connect(&Options::new("backup"))?;
//! let datagram = [0; 1000];
//! // The headers of UDP, IPv4 and Ethernet take 42 bytes.
//! client.send(Request::new(7, 1000 + 42)?)?;
//! client.wait(Duration::from_secs(1))?;
//! client.receive(1, |reply| {
//!     if reply.is_ok() {
//!         let _ = socket.send_to(&datagram, "127.0.0.1:9000");
//!     }
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod error;
mod frames;
mod grants;
mod options;
pub mod protocol;

pub use fairwire_arbiter::sched::{Cause, Dropped};
pub use fairwire_arbiter::{Grant, Receipt, Reply, Request, SendError};

pub use error::{Closed, ConnectError, FrameError, Reason, Refusal};
pub use frames::Frames;
pub use grants::Grants;
pub use options::{Direction, Options};

//! Frames in; flows out, with their application, server name and matching patterns.
//!
//! 1. One [`Tracker`] sees every frame. It looks through tunnels, joins fragments, and counts the
//!    frame to its [`Flow`] in a bounded table. While the flow has more to tell, the frame's
//!    payload becomes a [`Job`].
//! 2. Any [`Worker`], on any thread, runs the job while it has the flow's [`Shard`]: it puts TCP in
//!    order, recognises the application by content, and reads the server's name. In deep mode it
//!    goes on to decode HTTP bodies and to match [`Pattern`]s.
//! 3. The flow shows what was found, and the tracker makes no more jobs once nothing is left to
//!    find.
//!
//! Nothing here has a thread, reads a clock or keeps a frame.
//!
//! ```
//! use fairwire_inspect::{App, Inspector, Shard, Tracker};
//! use fairwire_packet::build::Frame;
//!
//! let inspector = Inspector::default();
//! let (mut tracker, mut worker): (Tracker, _) = (inspector.tracker(), inspector.worker());
//! let mut shard = Shard::default();
//! let frame = Frame::tcp("10.0.0.1:40000".parse()?, "10.0.0.2:81".parse()?)
//!     .payload(b"GET / HTTP/1.1\r\nHost: Example.com:81\r\n\r\n")
//!     .build();
//! let seen = tracker.track(0, &frame, frame.len() as u32).unwrap();
//! worker.inspect(&mut shard, &seen.job.unwrap());
//! assert_eq!((seen.flow.app(), seen.flow.host()), (Some(App::Http), Some("example.com")));
//! # Ok::<(), std::net::AddrParseError>(())
//! ```

mod cursor;
mod inspector;
mod patterns;
mod protocols;
mod reassembly;
mod session;
mod track;

pub use fairwire_packet::App;
pub use inspector::{Inspector, Options, Stats};
pub use patterns::{Error, Pattern};
pub use session::{Job, Shard, Worker};
pub use track::{Flow, FlowKey, Seen, Tracker};

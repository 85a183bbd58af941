//! The packet pool and its descriptors.
//!
//! A frame's life:
//!
//! 1. A thread takes a [`Frame`] from its [`Cache`] and fills it. The frame owns its bytes, and
//!    carries the kernel's [`Offload`] request beside them.
//! 2. [`Frame::into_handle`] parks it under a number of [`HANDLE_BITS`] bits, which fits in a
//!    mailbox slot. [`Pool::claim`] turns the number back into the frame, once, on any thread.
//! 3. [`Cache::free`] gives it back. A cache visits the pool once a batch.
//!
//! A pool may also have chunks: buffers in one block, which a [`Lease`] lends to a network card.
//! And a frame may [borrow](Cache::borrow) its bytes from a library that has buffers of its own.
//!
//! ```
//! use fairwire_buffer::{Capacity, Pool};
//!
//! let pool = Pool::new(Capacity { frames: 1024, bytes: 1 << 20 })?;
//! let mut cache = pool.cache();
//! let handle = cache.copy(b"a frame").unwrap().into_handle();
//! let frame = pool.claim(handle).unwrap();
//! assert_eq!(&frame[..], b"a frame");
//! cache.free(frame);
//! # Ok::<(), fairwire_buffer::Error>(())
//! ```

mod cache;
mod chunk;
mod depot;
mod frame;
mod layout;
mod loan;
mod offload;
mod pool;
mod prefetch;

pub use cache::Cache;
pub use chunk::Lease;
pub use frame::{Frame, Origin};
pub use layout::{CHUNK, Capacity, HANDLE_BITS, LOANS, MAX_FRAME};
pub use offload::{Checksum, Offload, Segmentation};
pub use pool::{Error, Pool};
pub use prefetch::{prefetch, prefetched};

//! Raises wires for a thread that must never be held up.
//!
//! A send on a socket runs every callback that the other process has hung on its end, with `epoll`
//! for one, and closing a socket closes the descriptors that wait in it. Neither has a bound.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::AcqRel};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use rustix::io::Errno;

use crate::wire::call;
use crate::{Wire, Word};

/// How long to wait for a kernel that is short of memory.
const RETRY: Duration = Duration::from_millis(1);

/// A thread that makes the system calls of [`Knocker`]s. It ends when they and this have gone.
pub struct Porter(Sender<Arc<Errand>>);

struct Errand {
    socket: Weak<OwnedFd>,
    /// It is in the porter's queue. The other process can clear its word in the wire, but not this.
    is_queued: AtomicBool,
}

/// Raises a [`Wire`] through a [`Porter`]. It neither touches the socket nor keeps it open.
pub struct Knocker {
    outgoing: Word,
    errand: Arc<Errand>,
    porter: Sender<Arc<Errand>>,
}

impl Porter {
    /// Starts the thread.
    pub fn start() -> io::Result<Self> {
        let (porter, errands) = mpsc::channel::<Arc<Errand>>();
        let work = move || errands.iter().for_each(|errand| errand.run());
        thread::Builder::new().name("porter".into()).spawn(work)?;
        Ok(Self(porter))
    }

    /// A way to raise `wire`, for as long as that lasts.
    pub fn knocker(&self, wire: &Wire) -> Knocker {
        Knocker {
            outgoing: wire.outgoing.clone(),
            errand: Arc::new(Errand {
                socket: Arc::downgrade(&wire.socket),
                is_queued: AtomicBool::new(false),
            }),
            porter: self.0.clone(),
        }
    }
}

impl Errand {
    fn run(&self) {
        self.is_queued.swap(false, AcqRel);
        while let Some(socket) = self.socket.upgrade()
            && let Err(Errno::NOBUFS | Errno::NOMEM) = call(&socket)
        {
            thread::sleep(RETRY);
        }
    }
}

impl Knocker {
    /// Soon ends the other's current wait, or else its next one.
    pub fn raise(&self) {
        if self.outgoing.swap(1, AcqRel) == 0 && !self.errand.is_queued.swap(true, AcqRel) {
            // The porter stays for as long as there is a sender.
            let _ = self.porter.send(self.errand.clone());
        }
    }
}

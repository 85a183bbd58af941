//! What other threads ask of the daemon's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use super::{Reloaded, Status};

pub(super) enum Request {
    Stop,
    /// A reload whose outcome is only logged.
    HangUp,
    Reload(Sender<Result<Reloaded, String>>),
    Status(Sender<Arc<Status>>),
}

/// Makes requests of a [`Daemon`](super::Daemon), from any thread.
#[derive(Clone)]
pub struct Handle {
    requests: Sender<Request>,
    /// One reload answers every hang-up that came before it began.
    hung_up: Arc<AtomicBool>,
}

/// Where requests wait, even before the daemon has started.
pub struct Inbox {
    requests: Receiver<Request>,
    pub(super) handle: Handle,
}

/// Both ends.
pub fn channel() -> (Handle, Inbox) {
    let (sender, requests) = mpsc::channel();
    let handle = Handle {
        requests: sender,
        hung_up: Arc::default(),
    };
    (handle.clone(), Inbox { requests, handle })
}

impl Handle {
    /// Has the daemon drain its queues and stop, or the second time stop at once.
    pub fn stop(&self) {
        let _ = self.requests.send(Request::Stop);
    }

    /// Has the daemon read its file again, without waiting for that.
    pub fn hang_up(&self) {
        if !self.hung_up.swap(true, SeqCst) {
            let _ = self.requests.send(Request::HangUp);
        }
    }

    /// Has it read its file again, and says what came of that. `None` if it is stopping.
    pub fn reload(&self) -> Option<Result<Reloaded, String>> {
        self.ask(Request::Reload)
    }

    /// What it is doing. `None` likewise.
    pub fn status(&self) -> Option<Arc<Status>> {
        self.ask(Request::Status)
    }

    fn ask<T>(&self, request: fn(Sender<T>) -> Request) -> Option<T> {
        let (reply, answer) = mpsc::channel();
        self.requests.send(request(reply)).ok()?;
        answer.recv().ok()
    }
}

impl Inbox {
    /// The next request, if one comes by `deadline`.
    pub(super) fn next(&self, deadline: Instant) -> Option<Request> {
        let wait = deadline.saturating_duration_since(Instant::now());
        let request = self.requests.recv_timeout(wait).ok()?;
        if let Request::HangUp = request {
            self.handle.hung_up.store(false, SeqCst);
        }
        Some(request)
    }

    /// Whether a request to stop has come. The others get no answer.
    pub(super) fn has_stop(&self) -> bool {
        (self.requests.try_iter()).any(|request| matches!(request, Request::Stop))
    }
}

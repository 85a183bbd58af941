//! A listening socket whose callers each get a thread, within limits of number and time.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, SocketFlags};

/// Further callers are hung up on.
const MOST_CALLERS: usize = 32;

/// How long a caller has to ask, and then to take its answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

type Serve = dyn Fn(&mut Line) -> io::Result<()> + Send + Sync;

/// Dropping it stops the listening.
pub(super) struct Door {
    name: &'static str,
    listener: Arc<OwnedFd>,
    admits: fn(BorrowedFd<'_>) -> bool,
    serve: Arc<Serve>,
}

impl Door {
    pub fn new(
        name: &'static str,
        listener: impl Into<OwnedFd>,
        admits: fn(BorrowedFd<'_>) -> bool,
        serve: impl Fn(&mut Line) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            listener: Arc::new(listener.into()),
            admits,
            serve: Arc::new(serve),
        }
    }

    pub fn start(&mut self) -> io::Result<()> {
        let (name, admits) = (self.name, self.admits);
        let (listener, serve) = (self.listener.clone(), self.serve.clone());
        let thread = move || thread::Builder::new().name(name.into());
        let accept = move || {
            let callers = Arc::new(());
            loop {
                let socket = match net::accept_with(&listener, SocketFlags::CLOEXEC) {
                    Ok(socket) => socket,
                    Err(Errno::INVAL) => return,
                    Err(_) => {
                        // Descriptors or memory may be short for a while.
                        thread::sleep(Duration::from_millis(10));
                        continue;
                    }
                };
                if admits(socket.as_fd()) && Arc::strong_count(&callers) <= MOST_CALLERS {
                    let (serve, caller) = (serve.clone(), callers.clone());
                    let _ = thread().spawn(move || {
                        if let Err(error) = serve(&mut Line::new(socket, PATIENCE)) {
                            tracing::debug!("a caller of {name} was not served: {error}");
                        }
                        drop(caller);
                    });
                }
            }
        };
        thread().spawn(accept).map(drop)
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = net::shutdown(&self.listener, Shutdown::Both);
    }
}

/// A connection with one deadline for all its reads and writes, so that a trickle cannot keep it.
pub(super) struct Line {
    socket: OwnedFd,
    deadline: Instant,
}

impl Line {
    pub fn new(socket: OwnedFd, time: Duration) -> Self {
        Self {
            socket,
            deadline: Instant::now() + time,
        }
    }

    /// Sets the deadline anew.
    pub fn allow(&mut self, time: Duration) {
        self.deadline = Instant::now() + time;
    }

    fn within_deadline(
        &self,
        kind: Timeout,
        transfer: impl FnOnce(&OwnedFd) -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        set_socket_timeout(&self.socket, kind, Some(left))?;
        transfer(&self.socket).map_err(|error| match error {
            Errno::AGAIN => io::ErrorKind::TimedOut.into(),
            _ => error.into(),
        })
    }
}

impl Read for Line {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let receive = |socket: &OwnedFd| Ok(net::recv(socket, buffer, RecvFlags::empty())?.0);
        self.within_deadline(Timeout::Recv, receive)
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The time-out of one call starts again with each piece that it gets rid of.
        let piece = &bytes[..bytes.len().min(1 << 16)];
        self.within_deadline(Timeout::Send, |it| {
            net::send(it, piece, SendFlags::NOSIGNAL)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Connecting, and noticing that the daemon has died.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use fairwire_arbiter::guest::{Buffers, Mode, Remote, Shape};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{self, SendFlags, SocketAddrUnix, SocketFlags};
use rustix::time::{ClockId, clock_gettime};

use crate::protocol::{self, Answer, Hello};
use crate::{Closed, ConnectError, Options, Reason};

/// A daemon that is killed leaves no word in the shared memory, so the socket is looked at once in
/// every two to this power nanoseconds, which is 34 ms.
const PROBE_SHIFT: u32 = 25;

pub(crate) struct Connection {
    pub remote: Remote,
    pub shape: Shape,
    pub options: Options,
    /// The period in which the socket was last looked at.
    probed: (i64, i64),
}

impl Connection {
    pub fn open(options: &Options, mode: Mode) -> Result<(Self, Option<Buffers>), ConnectError> {
        let max_len = options.max_len.unwrap_or(*Shape::LENGTHS.end());
        Shape::new(mode, options.capacity, max_len)
            .map_err(|flaw| Reason::Invalid.because(flaw))?;
        if options.class.len() > Hello::MAX_CLASS {
            return Err(Reason::Invalid
                .because("the name of the class is too long")
                .into());
        }
        let hello = Hello {
            mode,
            direction: options.direction,
            capacity: options.capacity as u32,
            max_len: options.max_len,
            class: &options.class,
        };
        let unreachable = |cause| ConnectError::Unreachable {
            socket: options.socket.clone(),
            cause,
        };
        let ask = |socket: BorrowedFd<'_>, message: &[u8]| match exchange(socket, message)
            .map_err(unreachable)?
        {
            Some(Answer::Refusal(refusal)) => Err(ConnectError::Refused(refusal)),
            answer => Ok(answer),
        };
        let socket = dial(options).map_err(unreachable)?;
        let offer = match ask(socket.as_fd(), &hello.encode())? {
            Some(Answer::Offer(offer)) if offer.layout.shape.mode() == mode => offer,
            _ => return Err(ConnectError::Protocol),
        };
        let (remote, buffers) = Remote::attach(&offer, socket).map_err(ConnectError::Memory)?;
        let Some(Answer::Welcome) = ask(remote.as_fd(), &[1])? else {
            return Err(ConnectError::Protocol);
        };
        let connection = Self {
            remote,
            shape: offer.layout.shape,
            options: options.clone(),
            probed: period(),
        };
        Ok((connection, buffers))
    }

    /// Fails if the daemon has gone. Most calls only read the coarse clock.
    #[inline]
    pub fn check(&mut self) -> Result<(), Closed> {
        let period = period();
        if std::mem::replace(&mut self.probed, period) != period {
            self.remote.probe();
        }
        match self.remote.client.is_closed() {
            true => Err(Closed),
            false => Ok(()),
        }
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<(), Closed> {
        // A wait that is too short to block would never look at the socket.
        let _ = self.check();
        self.remote.client.wait(timeout).then_some(()).ok_or(Closed)
    }
}

#[inline]
fn period() -> (i64, i64) {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    (now.tv_sec, now.tv_nsec >> PROBE_SHIFT)
}

fn dial(options: &Options) -> io::Result<OwnedFd> {
    let socket = protocol::socket(SocketFlags::empty())?;
    for way in [Timeout::Send, Timeout::Recv] {
        set_socket_timeout(
            &socket,
            way,
            Some(options.timeout.max(Duration::from_micros(1))),
        )?;
    }
    let address = SocketAddrUnix::new(&options.socket)?;
    retry_on_intr(|| net::connect(&socket, &address))?;
    Ok(socket)
}

fn exchange(socket: BorrowedFd<'_>, message: &[u8]) -> io::Result<Option<Answer>> {
    match retry_on_intr(|| net::send(socket, message, SendFlags::NOSIGNAL)) {
        // The daemon may have refused this user already.
        Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => protocol::await_answer(socket),
        Err(error) => Err(error.into()),
    }
}

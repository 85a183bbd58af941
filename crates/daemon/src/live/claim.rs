//! One daemon to an interface: a second would send every frame again.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use fairwire_port::Interface;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::geteuid;

use super::Error;

/// An abstract socket's name, which is private to a network namespace and ends with its process.
pub(super) struct Claim {
    socket: Option<UnixListener>,
}

impl Claim {
    pub fn new(interface: &Interface) -> Result<Self, Error> {
        let name = format!("fairwire/interface/{}", interface.index);
        let socket =
            SocketAddr::from_abstract_name(&name).and_then(|at| UnixListener::bind_addr(&at));
        if socket.is_err()
            && let Some(process) = holder(&name)
        {
            return Err(Error::Taken {
                name: interface.name.clone(),
                process,
            });
        }
        let socket = socket
            .ok()
            .filter(|socket| socket.set_nonblocking(true).is_ok());
        Ok(Self { socket })
    }

    /// Hangs up on those who asked for the holder, so that there is room for the next.
    pub fn dismiss_callers(&self) {
        let callers = self.socket.iter().flat_map(UnixListener::incoming);
        callers.take(64).map_while(Result::ok).for_each(drop);
    }
}

/// The process that has the name. Anyone can take one, so only root's and this user's count.
fn holder(name: &str) -> Option<i32> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    net::connect(
        &socket,
        &SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?,
    )
    .ok()?;
    let holder = sockopt::socket_peercred(&socket).ok()?;
    (holder.uid.is_root() || holder.uid == geteuid()).then(|| holder.pid.as_raw_pid())
}

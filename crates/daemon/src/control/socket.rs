//! The daemon's end of the control socket.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::process::geteuid;

use super::Handle;
use super::door::{Door, Line, PATIENCE};
use super::wire::{self, Greeting, PREFIX, Question, VERSION};
use crate::clients::peer_user;

pub(super) fn open(ports: Vec<String>, daemon: Handle) -> io::Result<Door> {
    // Anyone can take an abstract name, so it must not be one that they could guess.
    let name = format!("{PREFIX}{:016x}", RandomState::new().hash_one(()));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    let greeting = Greeting {
        version: VERSION.into(),
        process: std::process::id(),
        ports,
    };
    let serve = move |line: &mut Line| {
        wire::send(line, &greeting)?;
        answer(line, &daemon).unwrap_or(Ok(()))
    };
    Ok(Door::new("control", listener, is_owner, serve))
}

/// An abstract socket has no permissions of its own.
fn is_owner(socket: BorrowedFd<'_>) -> bool {
    peer_user(socket).is_ok_and(|user| user == 0 || user == geteuid().as_raw())
}

/// `None` if the caller only wanted the greeting, or the daemon is stopping.
fn answer(line: &mut Line, daemon: &Handle) -> Option<io::Result<()>> {
    Some(match wire::receive(line).ok()? {
        Question::Reload => {
            let outcome = daemon.reload()?;
            line.allow(PATIENCE);
            wire::send(line, &outcome)
        }
        Question::Status => {
            let status = daemon.status()?;
            line.allow(PATIENCE);
            wire::send(line, &status.summary).and_then(|()| wire::send_bytes(line, &status.classes))
        }
    })
}

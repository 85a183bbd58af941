//! Where peers meet: a Unix socket with a path, or with an abstract name.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use super::channel::Channel;
use crate::sys;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

/// A listening socket, whose file goes with it.
pub(super) struct Listener {
    socket: OwnedFd,
    path: PathBuf,
}

impl Listener {
    pub fn bind(path: &Path) -> io::Result<Self> {
        let (socket, address) = (socket()?, address(path)?);
        match net::bind(&socket, &address) {
            Err(Errno::ADDRINUSE) if is_abandoned(path) => {
                fs::remove_file(path)?;
                net::bind(&socket, &address)?;
            }
            result => result?,
        }
        let listener = Self {
            socket,
            path: path.to_owned(),
        };
        if abstract_name(path).is_none() {
            fs::set_permissions(path, Permissions::from_mode(0o660))?;
        }
        net::listen(&listener.socket, 8)?;
        Ok(listener)
    }

    pub fn accept(&self) -> io::Result<Channel> {
        admit(net::accept_with(&self.socket, FLAGS)?, &self.path)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if abstract_name(&self.path).is_none() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub(super) fn connect(path: &Path) -> io::Result<Channel> {
    let socket = socket()?;
    net::connect(&socket, &address(path)?)?;
    admit(socket, path)
}

/// An abstract name has no permissions, so there only root and this user are let in.
fn admit(socket: OwnedFd, path: &Path) -> io::Result<Channel> {
    let user = sys::peer_user(&socket)?;
    if abstract_name(path).is_some() && user != 0 && user != geteuid().as_raw() {
        return Err(io::Error::other(format!(
            "the peer is user {user}, who needs a socket with a path"
        )));
    }
    Ok(Channel::new(socket))
}

fn is_abandoned(path: &Path) -> bool {
    abstract_name(path).is_none()
        && fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
        && connect(path).is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

fn socket() -> Result<OwnedFd, Errno> {
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None)
}

fn abstract_name(path: &Path) -> Option<&[u8]> {
    path.as_os_str().as_bytes().strip_prefix(b"@")
}

fn address(path: &Path) -> Result<SocketAddrUnix, Errno> {
    abstract_name(path).map_or_else(
        || SocketAddrUnix::new(path),
        SocketAddrUnix::new_abstract_name,
    )
}

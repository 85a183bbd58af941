//! The socket: its file from binding to removal, and what the kernel says of its peers.
#![allow(unsafe_code)]

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fairwire_client::protocol;
use rustix::io::Errno;
use rustix::net::{self, SocketAddrUnix, SocketFlags};

use super::Error;

const BACKLOG: i32 = 1024;

pub(super) struct Listener {
    socket: OwnedFd,
    path: PathBuf,
    /// The device and inode of the file, which someone may have replaced since.
    file: (u64, u64),
}

impl Listener {
    /// Listens on `path`, in place of a socket that a dead daemon has left there.
    pub fn bind(path: &Path) -> Result<Self, Error> {
        match Self::try_bind(path) {
            Ok(Some(listener)) => Ok(listener),
            Ok(None) => Err(Error::Taken(path.into())),
            Err(cause) => Err(Error::Listen {
                path: path.into(),
                cause,
            }),
        }
    }

    fn try_bind(path: &Path) -> io::Result<Option<Self>> {
        if let Some(directory) = path.parent() {
            DirBuilder::new()
                .recursive(true)
                .mode(0o755)
                .create(directory)?;
        }
        let address = SocketAddrUnix::new(path)?;
        if let Ok(found) = fs::symlink_metadata(path) {
            if !found.file_type().is_socket() {
                return Err(io::Error::other(
                    "a file that is not a socket is in the way",
                ));
            }
            match net::connect(protocol::socket(SocketFlags::NONBLOCK)?, &address) {
                Err(Errno::CONNREFUSED) => fs::remove_file(path)?,
                Ok(()) | Err(Errno::AGAIN | Errno::PROTOTYPE) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
        let socket = protocol::socket(SocketFlags::NONBLOCK)?;
        refuse_descriptors(socket.as_fd());
        net::bind(&socket, &address)?;
        let listener = Self {
            socket,
            path: path.into(),
            file: identify(path)?,
        };
        listener.open_to_all(false)?;
        net::listen(&listener, BACKLOG)?;
        Ok(Some(listener))
    }

    /// Lets every user connect, or only the owner. Either way, each client's user is checked.
    pub fn open_to_all(&self, is_open: bool) -> io::Result<()> {
        let mode = if is_open { 0o666 } else { 0o600 };
        match self.is_in_place() {
            true => fs::set_permissions(&self.path, Permissions::from_mode(mode)),
            false => Err(io::Error::other("the socket has been removed")),
        }
    }

    fn is_in_place(&self) -> bool {
        identify(&self.path).is_ok_and(|file| file == self.file)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if self.is_in_place() {
            // The next daemon replaces a socket that stays.
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn identify(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

/// The user that connected. rustix's call needs a process id, which a peer outside this namespace
/// of processes does not have.
pub(crate) fn peer_user(socket: BorrowedFd<'_>) -> io::Result<u32> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: u32::MAX,
        gid: 0,
    };
    let (value, mut len) = (
        (&raw mut peer).cast(),
        size_of_val(&peer) as libc::socklen_t,
    );
    // SAFETY: the socket is open, and the kernel writes no more than `len` bytes at `value`.
    match unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            value,
            &mut len,
        )
    } {
        0 => Ok(peer.uid),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether the peer has yet to read, or to throw away, something that was sent on the socket.
pub(super) fn has_unread(socket: BorrowedFd<'_>) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the socket is open, and this request writes one `int`.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
    bytes > 0
}

/// Closing a descriptor that a client has sent could block. Linux before 6.16 cannot refuse them.
fn refuse_descriptors(socket: BorrowedFd<'_>) {
    const SO_PASSRIGHTS: libc::c_int = 83;
    let off: libc::c_int = 0;
    let (value, len) = (
        (&raw const off).cast(),
        size_of_val(&off) as libc::socklen_t,
    );
    // SAFETY: the socket is open, and the kernel only reads `len` bytes at `value`.
    unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            SO_PASSRIGHTS,
            value,
            len,
        )
    };
}

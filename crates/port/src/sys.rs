//! Socket calls beyond those of `rustix`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use libc::c_int;
use rustix::io::Errno;
use rustix::net::sockopt;

pub fn check(result: c_int) -> io::Result<()> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// The result of a call that returns a number of messages.
pub fn count(result: c_int) -> Result<usize, Errno> {
    usize::try_from(result)
        .map_err(|_| Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO))
}

/// Sets the size of the send buffer: past the system's limit, but in a user namespace.
pub fn set_send_buffer(socket: impl AsFd, bytes: usize) -> io::Result<()> {
    Ok(sockopt::set_socket_send_buffer_size_force(&socket, bytes)
        .or_else(|_| sockopt::set_socket_send_buffer_size(&socket, bytes))?)
}

/// As [`set_send_buffer`], for receiving.
pub fn set_receive_buffer(socket: impl AsFd, bytes: usize) -> io::Result<()> {
    Ok(sockopt::set_socket_recv_buffer_size_force(&socket, bytes)
        .or_else(|_| sockopt::set_socket_recv_buffer_size(&socket, bytes))?)
}

/// Sets an option of a packet socket.
pub fn set_packet_option<T>(socket: impl AsFd, option: c_int, value: T) -> io::Result<()> {
    set_option(socket, libc::SOL_PACKET, option, value)
}

pub fn set_option<T>(socket: impl AsFd, level: c_int, option: c_int, value: T) -> io::Result<()> {
    let (fd, len) = (
        socket.as_fd().as_raw_fd(),
        size_of::<T>() as libc::socklen_t,
    );
    // SAFETY: the kernel reads at most `len` bytes of `value`.
    check(unsafe { libc::setsockopt(fd, level, option, (&raw const value).cast(), len) })
}

/// Reads an option of a packet socket that is `N` words long.
pub fn packet_option<const N: usize>(socket: impl AsFd, option: c_int) -> io::Result<[u32; N]> {
    words(socket, libc::SOL_PACKET, option)
}

/// How many messages have found a socket's receive buffer full.
pub fn socket_drops(socket: impl AsFd) -> io::Result<u64> {
    const WORDS: usize = libc::SK_MEMINFO_DROPS as usize + 1;
    let [.., drops] = words::<WORDS>(socket, libc::SOL_SOCKET, libc::SO_MEMINFO)?;
    Ok(drops.into())
}

/// The user at the other end of a Unix socket. `rustix` cannot hold the credentials of a peer
/// whose process is in another namespace.
pub fn peer_user(socket: impl AsFd) -> io::Result<u32> {
    words(socket, libc::SOL_SOCKET, libc::SO_PEERCRED).map(|[_process, user, _group]| user)
}

fn words<const N: usize>(socket: impl AsFd, level: c_int, option: c_int) -> io::Result<[u32; N]> {
    let mut value = [0; N];
    let (fd, mut len) = (
        socket.as_fd().as_raw_fd(),
        size_of_val(&value) as libc::socklen_t,
    );
    // SAFETY: the kernel writes at most `len` bytes of `value`, and any bytes are valid words.
    check(unsafe { libc::getsockopt(fd, level, option, value.as_mut_ptr().cast(), &mut len) })?;
    Ok(value)
}

/// Binds a packet socket to an interface. It receives frames of `protocol`: none, for zero.
pub fn bind_packet(socket: impl AsFd, index: u32, protocol: u16) -> io::Result<()> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: index as c_int,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let (fd, len) = (
        socket.as_fd().as_raw_fd(),
        size_of_val(&address) as libc::socklen_t,
    );
    // SAFETY: the kernel reads `len` bytes of `address`.
    check(unsafe { libc::bind(fd, (&raw const address).cast(), len) })
}

/// Whether any frame that the socket sent is still in a queue below it.
pub fn has_frames_in_flight(socket: impl AsFd) -> io::Result<bool> {
    let mut bytes: c_int = 0;
    // SAFETY: this request writes one `c_int`.
    check(unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &mut bytes) })?;
    Ok(bytes > 0)
}

/// The argument of an `ioctl` about the interface `name`.
pub fn interface_request(name: &str) -> libc::ifreq {
    // SAFETY: the fields are integers and raw pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let room = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
    for (to, from) in room.iter_mut().zip(name.bytes()) {
        *to = from as libc::c_char;
    }
    request
}

/// Runs the ethtool command in `words` on an interface, and leaves the answer there.
///
/// # Safety
///
/// `words` has room for the whole of that command's answer.
pub unsafe fn ethtool(socket: impl AsFd, index: u32, words: &mut [u32]) -> io::Result<()> {
    let name = rustix::net::netdevice::index_to_name(&socket, index)?;
    let mut request = interface_request(&name);
    request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
    let fd = socket.as_fd().as_raw_fd();
    // SAFETY: the request names the interface and points at `words`, which the caller has sized.
    check(unsafe { libc::ioctl(fd, libc::SIOCETHTOOL as _, &mut request) })
}

//! Sockets at the two ends of the link, and the threads that use them.

use std::fs::File;
use std::io;
use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::sockopt;
use rustix::thread::{CpuSet, move_into_link_name_space, sched_setaffinity};

/// Each further flow takes the next port.
pub const FIRST_PORT: u16 = 5001;

/// How long to wait for a packet. Emulation on a busy host can be very slow.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A socket's buffer that never fills.
pub const ROOMY: usize = 64 << 20;

/// The receiving end.
#[derive(clap::Args)]
pub struct Far {
    /// The file of its network namespace
    namespace: PathBuf,
    pub address: IpAddr,
}

impl Far {
    /// Makes a socket in the namespace, where it stays.
    pub fn open<T: Send>(&self, make: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        let namespace = File::open(&self.namespace)?;
        let inside = || {
            move_into_link_name_space(namespace.as_fd(), None)?;
            make()
        };
        std::thread::scope(|scope| scope.spawn(inside).join().expect("no panic"))
    }

    pub fn receiver(&self, port: u16) -> io::Result<UdpSocket> {
        let socket = self.open(|| UdpSocket::bind((self.address, port)))?;
        sockopt::set_socket_recv_buffer_size_force(&socket, ROOMY)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(socket)
    }
}

pub fn sender(port: u16, buffer: Option<usize>) -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, port))?;
    if let Some(bytes) = buffer {
        sockopt::set_socket_send_buffer_size_force(&socket, bytes)?;
    }
    Ok(socket)
}

/// Sets `IP_RECVERR`, without which UDP keeps quiet about a qdisc's drops.
#[expect(unsafe_code)]
pub fn hear_drops(socket: &UdpSocket) -> io::Result<()> {
    let (fd, on): (_, libc::c_int) = (socket.as_raw_fd(), 1);
    let (value, len) = ((&raw const on).cast(), size_of_val(&on) as libc::socklen_t);
    // SAFETY: `value` points to `len` readable bytes.
    match unsafe { libc::setsockopt(fd, libc::IPPROTO_IP, libc::IP_RECVERR, value, len) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Moves the calling thread.
pub fn move_to(cpu: usize) -> io::Result<()> {
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

/// Runs `work` for each item on a thread of its own, and collects the results.
pub fn in_parallel<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> anyhow::Result<T> + Sync,
) -> anyhow::Result<Vec<T>> {
    std::thread::scope(|scope| {
        let spawn = |item| scope.spawn(|| work(item));
        let threads: Vec<_> = items.into_iter().map(spawn).collect();
        let results = threads.into_iter().map(|it| it.join().expect("no panic"));
        results.collect()
    })
}

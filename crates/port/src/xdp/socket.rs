//! Making an AF_XDP socket and binding it to a queue.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fairwire_buffer::{CHUNK, Frame, Lease};
use rustix::io::Errno;
use rustix::net::addr::SocketAddrArg;
use rustix::net::xdp::{
    self, SocketAddrXdp, SocketAddrXdpFlags as Flags, SocketAddrXdpWithSharedUmem, XdpDesc,
    XdpUmemReg, XdpUmemRegFlags,
};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use super::ring::{Consumer, Producer, Ring};
use super::{receive, send};
use crate::error::Setup;
use crate::{Error, Interface};

/// The kernel frees a queue some time after its last socket closes.
const BUSY_PATIENCE: Duration = Duration::from_secs(2);

/// Twice the chunks that circulate: the kernel reports late how far it has read.
const FILL_SLOTS: usize = 2 * receive::SLOTS;

#[derive(Clone, Copy)]
pub(super) enum Mode {
    ZeroCopy,
    Copy,
}

/// A socket's descriptor, and the chunks that it shares with the others.
#[derive(Clone)]
pub(super) struct Handle {
    pub fd: Arc<OwnedFd>,
    pub umem: Arc<Lease>,
}

impl Handle {
    /// Takes back a chunk that the kernel has finished with.
    #[inline]
    pub fn reclaim(&self, address: u64) -> io::Result<Frame> {
        let stray = || io::Error::other("the kernel returned a chunk that it was not lent");
        self.umem.reclaim(address).ok_or_else(stray)
    }
}

pub(super) struct Socket {
    pub handle: Handle,
    pub fill: Producer<u64>,
    pub receive: Consumer<XdpDesc>,
    pub send: Producer<XdpDesc>,
    pub completion: Consumer<u64>,
}

impl Socket {
    /// The socket that registers the pool's chunks as the UMEM, and sets the mode for all.
    pub fn first(
        interface: &Interface,
        queue: u32,
        umem: &Arc<Lease>,
        mode: Mode,
        jumbo: bool,
        setup: Setup,
    ) -> Result<Self, Error> {
        let socket = setup.step("open an AF_XDP socket", Self::unbound(umem))?;
        let memory = XdpUmemReg {
            addr: umem.memory().expose_provenance() as u64,
            len: umem.memory().len() as u64,
            chunk_size: CHUNK as u32,
            headroom: 0,
            flags: XdpUmemRegFlags::empty(),
            tx_metadata_len: 0,
        };
        // This is how the kernel says that the limit on locked memory is too low.
        let registered = sockopt::set_xdp_umem_reg(&socket.handle.fd, memory).map_err(|error| {
            if error == Errno::NOBUFS {
                Errno::PERM
            } else {
                error
            }
        });
        setup.step("lock packet buffers in memory", registered)?;

        let mut flags = match mode {
            Mode::ZeroCopy => Flags::XDP_USE_NEED_WAKEUP | Flags::XDP_ZEROCOPY,
            Mode::Copy => Flags::XDP_USE_NEED_WAKEUP | Flags::XDP_COPY,
        };
        flags.set(Flags::XDP_USE_SG, jumbo);
        let action = match jumbo {
            true => "bind an AF_XDP socket for jumbo frames, which needs Linux 6.6,",
            false => "bind an AF_XDP socket",
        };
        setup.step(
            action,
            socket.bind(&SocketAddrXdp::new(flags, interface.index, queue)),
        )?;
        Ok(socket)
    }

    /// Another socket on this one's UMEM.
    pub fn share(&self, interface: &Interface, queue: u32, setup: Setup) -> Result<Self, Error> {
        let socket = setup.step("open an AF_XDP socket", Self::unbound(&self.handle.umem))?;
        let address = SocketAddrXdpWithSharedUmem {
            addr: SocketAddrXdp::new(Flags::XDP_SHARED_UMEM, interface.index, queue),
            shared_umem_fd: self.handle.fd.as_fd(),
        };
        setup.step("bind an AF_XDP socket", socket.bind(&address))?;
        Ok(socket)
    }

    fn unbound(umem: &Arc<Lease>) -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let fd = rustix::net::socket_with(AddressFamily::XDP, SocketType::RAW, flags, None)?;
        sockopt::set_xdp_umem_fill_ring_size(&fd, FILL_SLOTS as u32)?;
        sockopt::set_xdp_rx_ring_size(&fd, receive::SLOTS as u32)?;
        sockopt::set_xdp_tx_ring_size(&fd, send::SLOTS as u32)?;
        sockopt::set_xdp_umem_completion_ring_size(&fd, send::SLOTS as u32)?;
        let at = sockopt::xdp_mmap_offsets(&fd)?;
        Ok(Self {
            fill: Producer(Ring::map(
                &fd,
                xdp::XDP_UMEM_PGOFF_FILL_RING,
                at.fr,
                FILL_SLOTS,
            )?),
            receive: Consumer(Ring::map(
                &fd,
                xdp::XDP_PGOFF_RX_RING,
                at.rx,
                receive::SLOTS,
            )?),
            send: Producer(Ring::map(&fd, xdp::XDP_PGOFF_TX_RING, at.tx, send::SLOTS)?),
            completion: Consumer(Ring::map(
                &fd,
                xdp::XDP_UMEM_PGOFF_COMPLETION_RING,
                at.cr,
                send::SLOTS,
            )?),
            handle: Handle {
                fd: Arc::new(fd),
                umem: Arc::clone(umem),
            },
        })
    }

    fn bind(&self, address: &impl SocketAddrArg) -> io::Result<()> {
        let start = Instant::now();
        loop {
            match rustix::net::bind(&self.handle.fd, address) {
                Err(Errno::BUSY) if start.elapsed() < BUSY_PATIENCE => {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(Errno::BUSY) => {
                    return Err(io::Error::other(
                        "another program has its queue; stop that one",
                    ));
                }
                result => return Ok(result?),
            }
        }
    }
}

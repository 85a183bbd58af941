//! Making a TAP interface, and setting it up.
#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;

use fairwire_buffer::Offload;
use libc::{c_int, c_uint};
use netlink_packet_route::RouteNetlinkMessage::SetLink;
use netlink_packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute, LinkFlags,
};

use crate::netlink::Netlink;
use crate::sys::check;
use crate::{Interface, interface};

/// The kernel numbers an interface that is named like this.
pub(crate) const PRIVATE_NAME: &str = "fairwire%d";

/// A full queue holds up the qdisc before it instead of dropping. Since Linux 7.3.
pub(crate) const IFF_BACKPRESSURE: c_int = 0x80;

const TCP_OFFLOADS: c_uint =
    libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6 | libc::TUN_F_TSO_ECN;
const UDP_OFFLOADS: c_uint = libc::TUN_F_USO4 | libc::TUN_F_USO6;

/// A TAP whose frames each follow a virtio header. One that this made ends with it.
pub(crate) struct Device {
    pub queues: Vec<OwnedFd>,
    pub interface: Interface,
    /// Ties later requests to the interface's namespace.
    pub netlink: Netlink,
}

impl Device {
    /// Makes the interface `name`, or takes over a TAP of that name that nobody has open.
    pub fn open(name: &str, flags: c_int, queues: usize) -> io::Result<Self> {
        let flags = flags | if queues > 1 { libc::IFF_MULTI_QUEUE } else { 0 };
        let mut request = crate::sys::interface_request(name);
        let mut open_queue = || {
            let queue = open_driver()?;
            let flags = flags | libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
            request.ifr_ifru.ifru_flags = flags as libc::c_short;
            // SAFETY: the kernel reads the request, and writes the name that it chose there.
            check(unsafe { libc::ioctl(queue.as_raw_fd(), libc::TUNSETIFF, &mut request) })?;
            Ok(queue)
        };
        let queues = (0..queues).map(|_| open_queue());
        let queues = queues.collect::<io::Result<Vec<_>>>()?;
        let name = request.ifr_name.map(|byte| byte as u8);
        let name = String::from_utf8_lossy(&name);
        let device = Self {
            queues,
            interface: Interface::find(name.trim_end_matches('\0')).map_err(io::Error::other)?,
            netlink: Netlink::open()?,
        };
        device.set(libc::TUNSETVNETHDRSZ, Offload::VIRTIO_LEN as c_int)?;
        // Before Linux 6.2, the kernel cuts merged UDP frames on their way in.
        (device.offer(TCP_OFFLOADS | UDP_OFFLOADS)).or_else(|_| device.offer(TCP_OFFLOADS))?;
        Ok(device)
    }

    /// Whether this kernel's TAPs have [`IFF_BACKPRESSURE`].
    pub fn can_push_back() -> io::Result<bool> {
        let (driver, mut features): (_, c_int) = (open_driver()?, 0);
        // SAFETY: this request writes one `c_int`.
        check(unsafe { libc::ioctl(driver.as_raw_fd(), libc::TUNGETFEATURES, &mut features) })?;
        Ok(features & IFF_BACKPRESSURE != 0)
    }

    /// Has `program` choose each frame's queue.
    pub fn steer_by(&self, program: &OwnedFd) -> io::Result<()> {
        self.set(libc::TUNSETSTEERINGEBPF, program.as_raw_fd())
    }

    /// Keeps the host from sending anything of its own here. Each queue is to hold `frames`.
    pub fn keep_private(&self, frames: u32) -> io::Result<()> {
        let no_address = AfSpecInet6::AddrGenMode(In6AddrGenMode::None);
        let families = LinkAttribute::AfSpecUnspec(vec![AfSpecUnspec::Inet6(vec![no_address])]);
        match self.change(LinkFlags::empty(), vec![families]) {
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {}
            changed => changed?,
        }
        self.change(LinkFlags::Noarp, vec![LinkAttribute::TxQueueLen(frames)])
    }

    pub fn bring_up(&self) -> io::Result<()> {
        self.change(LinkFlags::Up, Vec::new())
    }

    /// The frames that the interface has dropped on their way into the host, and out of it.
    pub fn drops(&self) -> [u64; 2] {
        interface::drops(&self.netlink, self.interface.index).unwrap_or_default()
    }

    fn change(&self, flags: LinkFlags, attributes: Vec<LinkAttribute>) -> io::Result<()> {
        let mut link = interface::message(self.interface.index);
        (link.header.flags, link.header.change_mask) = (flags, flags);
        link.attributes = attributes;
        self.netlink.request(SetLink(link), 0).map(drop)
    }

    fn set(&self, request: libc::Ioctl, value: c_int) -> io::Result<()> {
        // SAFETY: each request that is made here reads one `c_int`.
        check(unsafe { libc::ioctl(self.queues[0].as_raw_fd(), request, &value) })
    }

    /// Tells the kernel what it may leave undone in the frames that it sends here.
    fn offer(&self, offloads: c_uint) -> io::Result<()> {
        let (queue, offloads) = (self.queues[0].as_raw_fd(), libc::c_ulong::from(offloads));
        // SAFETY: this request takes a number.
        check(unsafe { libc::ioctl(queue, libc::TUNSETOFFLOAD, offloads) })
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // A persistent TAP keeps them, and its next user may not know them. It may be gone already.
        let _ = self.offer(0);
    }
}

fn open_driver() -> io::Result<OwnedFd> {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(true)
        .custom_flags(libc::O_NONBLOCK);
    let named = |error: io::Error| io::Error::other(format!("/dev/net/tun: {error}"));
    Ok(options.open("/dev/net/tun").map_err(named)?.into())
}

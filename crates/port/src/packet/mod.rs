//! The AF_PACKET back end.
//!
//! Each frame crosses with its virtio header, so checksums stay partial and merged frames stay
//! merged. Frames up to the MTU go through rings shared with the kernel (`ring`); longer ones go
//! through the socket, many to a system call (`batch`).

mod batch;
mod receive;
mod ring;
mod send;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use fairwire_buffer::{Cache, Frame};
use rustix::net::{AddressFamily, SocketFlags, SocketType};

pub(crate) use self::batch::LINEAR;
use self::receive::Receiver;
pub(crate) use self::send::Sender;
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::settings::{LOSSY_FEATURES, Settings};
use crate::{Error, Interface, Losses, Port, sys};

/// How to open a [`PacketPort`].
#[derive(Clone, Copy, Debug)]
pub struct PacketOptions {
    /// The number of queues, over which the kernel spreads flows. Even one serves all of the
    /// card's own queues.
    pub queues: usize,
    /// About how many bytes may wait in the kernel to be sent before the port refuses more.
    pub send_buffer: usize,
}

impl Default for PacketOptions {
    fn default() -> Self {
        Self {
            queues: 1,
            send_buffer: 4 << 20,
        }
    }
}

/// An interface reached through AF_PACKET sockets. It stays promiscuous, with LRO off, until the
/// port is dropped.
pub struct PacketPort {
    queues: Vec<Queue>,
    /// The kernel forgets its count of drops each time that it is read.
    ring_drops: AtomicU64,
    _settings: Settings,
}

struct Queue {
    receiver: Exclusive<Receiver>,
    sender: Exclusive<Sender>,
    /// The receiver's socket, for use without its lock.
    socket: OwnedFd,
}

/// A packet socket that receives nothing until it is bound.
pub(crate) fn socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(
        AddressFamily::PACKET,
        SocketType::RAW,
        flags,
        None,
    )?)
}

/// A packet socket whose frames each follow a virtio header.
fn virtio_socket() -> io::Result<OwnedFd> {
    let socket = socket()?;
    sys::set_packet_option(&socket, libc::PACKET_VNET_HDR, 1)?;
    Ok(socket)
}

fn setup(interface: &Interface) -> Setup<'_> {
    Setup {
        name: &interface.name,
        capabilities: "cap_net_raw,cap_net_admin",
    }
}

impl PacketPort {
    /// Opens the interface `name`, in the calling thread's network namespace.
    pub fn open(name: &str) -> Result<Self, Error> {
        Self::open_with(&Interface::find(name)?, PacketOptions::default())
    }

    /// Opens an interface of the calling thread's network namespace.
    pub fn open_with(interface: &Interface, options: PacketOptions) -> Result<Self, Error> {
        Self::open_via(interface, interface.index, options, setup(interface))
    }

    /// Sends on `interface`, but receives its frames on the one with the index `source`.
    pub(crate) fn open_via(
        interface: &Interface,
        source: u32,
        options: PacketOptions,
        setup: Setup,
    ) -> Result<Self, Error> {
        Self::attach(interface, source, options, &LOSSY_FEATURES, setup)
    }

    /// Opens the interface `name`, or a loopback, only to watch it: the port also receives what
    /// this host sends, and no offload is turned off.
    pub fn watch(name: &str) -> Result<Self, Error> {
        let mut interface = Interface::find_or_loopback(name)?;
        // The rings are sized by the MTU, and longer frames come through the socket.
        interface.mtu = interface.mtu.min(1500);
        let (options, setup) = (PacketOptions::default(), setup(&interface));
        let port = Self::attach(&interface, interface.index, options, &[], setup)?;
        // What a loopback sends, it receives as well.
        if !interface.is_loopback {
            let seen = port.queues[0].receiver.enter().see_outgoing();
            setup.step("receive outgoing frames", seen)?;
        }
        Ok(port)
    }

    fn attach(
        interface: &Interface,
        source: u32,
        options: PacketOptions,
        unwanted: &[&str],
        setup: Setup,
    ) -> Result<Self, Error> {
        let settings = Settings::apply(interface, unwanted, setup)?;
        let mut heard = interface.clone();
        heard.index = source;
        let receivers = Receiver::open_group(&heard, options.queues.max(1));
        let queue = |receiver: Receiver| {
            io::Result::Ok(Queue {
                socket: receiver.socket().try_clone_to_owned()?,
                receiver: Exclusive::new(receiver),
                sender: Exclusive::new(Sender::open(interface, options.send_buffer)?),
            })
        };
        let queues = receivers.and_then(|all| all.into_iter().map(queue).collect());
        Ok(Self {
            queues: setup.step("set up packet rings", queues)?,
            ring_drops: AtomicU64::new(0),
            _settings: settings,
        })
    }
}

impl Port for PacketPort {
    fn queues(&self) -> usize {
        self.queues.len()
    }

    fn descriptors(&self) -> usize {
        receive::SLOTS
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        self.queues[queue]
            .receiver
            .enter()
            .receive(cache, frames, max)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let taken = self.queues[queue].sender.enter().send(frames)?;
        frames.drain(..taken).for_each(|frame| cache.free(frame));
        Ok(taken)
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.queues[queue].socket.as_fd())
    }

    fn arm(&self, queue: usize) -> bool {
        self.queues[queue].receiver.enter().arm()
    }

    fn losses(&self) -> Losses {
        let mut losses = Losses::default();
        for queue in &self.queues {
            if let Ok([_, drops]) = sys::packet_option(&queue.socket, libc::PACKET_STATISTICS) {
                self.ring_drops.fetch_add(drops.into(), Ordering::Relaxed);
            }
            losses.receive += queue.receiver.enter().lost;
            losses.send += queue.sender.enter().lost;
        }
        losses.receive += self.ring_drops.load(Ordering::Relaxed);
        losses
    }
}

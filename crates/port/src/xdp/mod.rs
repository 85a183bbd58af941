//! The AF_XDP back end.
//!
//! A BPF program (`program`) steers each receive queue to a socket (`socket`). All the sockets of
//! both ports share one UMEM, the pool's chunks, so a frame leaves from the buffer that it arrived
//! in. It is copied only if it spans chunks, or if the backlog has used up the spare ones.

mod program;
mod receive;
mod ring;
mod send;
mod socket;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use fairwire_buffer::{CHUNK, Cache, Frame, Lease, Pool};
use rustix::net::sockopt;

use self::program::Program;
pub(crate) use self::program::Shortcut;
use self::receive::Receiver;
use self::send::Sender;
use self::socket::{Mode, Socket};
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::settings::{self, LOSSY_FEATURES, Settings};
use crate::{Error, Interface, Losses, Port};

/// What the kernel leaves free at the start of a chunk that it fills.
const HEADROOM: usize = 256;

/// Chunks for frames that wait between the ports.
const SPARE_CHUNKS: usize = 16_384;

/// A tag that the card strips never reaches an XDP program.
const VLAN_STRIPPING: [&str; 2] = ["rx-vlan-hw-parse", "rx-vlan-stag-hw-parse"];

/// An interface reached through AF_XDP sockets, one for each of its receive queues. The host sees
/// none of its frames. It stays promiscuous, with LRO and VLAN stripping off, until the port is
/// dropped.
pub struct XdpPort {
    // In the order of undoing.
    _program: Program,
    queues: Vec<Queue>,
    _settings: Settings,
}

struct Queue {
    receiver: Exclusive<Receiver>,
    sender: Exclusive<Sender>,
    socket: Arc<OwnedFd>,
}

pub(crate) fn setup(interface: &Interface) -> Setup<'_> {
    Setup {
        name: &interface.name,
        capabilities: "cap_net_raw,cap_net_admin,cap_bpf,cap_ipc_lock",
    }
}

fn queue_count(interface: &Interface) -> Result<usize, Error> {
    setup(interface).step("count receive queues", settings::receive_queues(interface))
}

/// Whether the interface's longest frames span chunks.
fn is_jumbo(interface: &Interface) -> bool {
    interface.longest_frame() > CHUNK - HEADROOM
}

impl XdpPort {
    /// How many chunks a pair of ports wants of [`Pool::with_chunks`].
    pub fn chunks(interfaces: [&Interface; 2]) -> Result<u32, Error> {
        let queues = queue_count(interfaces[0])? + queue_count(interfaces[1])?;
        Ok((queues * (receive::SLOTS + send::RESERVE) + SPARE_CHUNKS) as u32)
    }

    /// Opens two interfaces of the calling thread's network namespace, on the chunks of `pool`.
    ///
    /// They run zero-copy if both drivers can. A port refuses frames when about `send_buffer` bytes
    /// wait in the kernel. Every cache that is given to the ports must be of `pool`, and
    /// a later pair needs another: the chunks that the kernel has at the end are not used again.
    pub fn pair(
        interfaces: [&Interface; 2],
        pool: &Pool,
        send_buffer: usize,
    ) -> Result<[Self; 2], Error> {
        Self::open(interfaces, pool, send_buffer, [None; 2])
    }

    /// As [`pair`](Self::pair). A port with a shortcut takes only the frames that may use it.
    pub(crate) fn open(
        interfaces: [&Interface; 2],
        pool: &Pool,
        send_buffer: usize,
        shortcuts: [Option<Shortcut>; 2],
    ) -> Result<[Self; 2], Error> {
        let unwanted = [&LOSSY_FEATURES[..], &VLAN_STRIPPING].concat();
        let apply = |interface| Settings::apply(interface, &unwanted, setup(interface));
        let settings = [apply(interfaces[0])?, apply(interfaces[1])?];
        let umem = Arc::new(pool.lease());
        let bind = |mode| bind_all(interfaces, &umem, mode);
        let (sockets, mode) = match bind(Mode::ZeroCopy) {
            Ok(sockets) => (sockets, "zero-copy mode"),
            Err(error) => {
                tracing::debug!("no zero-copy: {error}");
                (bind(Mode::Copy)?, "copy mode")
            }
        };
        let open = |interface: &Interface, sockets: Vec<Socket>, settings, shortcut| {
            let setup = setup(interface);
            let queue = |socket| Queue::new(socket, interface, send_buffer);
            let queues = sockets
                .into_iter()
                .map(queue)
                .collect::<io::Result<Vec<_>>>();
            let queues = setup.step("fill the AF_XDP rings", queues)?;
            let sockets = queues.iter().map(|queue| queue.socket.as_fd());
            let program = Program::attach(interface, sockets, shortcut, setup)?;
            tracing::info!(
                "{}: AF_XDP in {mode}, {} hook, {} receive queue(s)",
                interface.name,
                program.hook,
                queues.len()
            );
            Ok(Self {
                _program: program,
                queues,
                _settings: settings,
            })
        };
        let ([first, second], [first_settings, second_settings]) = (sockets, settings);
        Ok([
            open(interfaces[0], first, first_settings, shortcuts[0])?,
            open(interfaces[1], second, second_settings, shortcuts[1])?,
        ])
    }
}

/// A socket for every queue of both interfaces. The first registers the UMEM, and the rest share it.
fn bind_all(
    interfaces: [&Interface; 2],
    umem: &Arc<Lease>,
    mode: Mode,
) -> Result<[Vec<Socket>; 2], Error> {
    let jumbo = interfaces.into_iter().any(is_jumbo);
    let mut sockets: [Vec<Socket>; 2] = Default::default();
    for (side, interface) in interfaces.into_iter().enumerate() {
        let setup = setup(interface);
        for queue in 0..queue_count(interface)? as u32 {
            let socket = match sockets[0].first() {
                None => Socket::first(interface, queue, umem, mode, jumbo, setup),
                Some(first) => first.share(interface, queue, setup),
            };
            sockets[side].push(socket?);
        }
    }
    Ok(sockets)
}

impl Queue {
    fn new(socket: Socket, interface: &Interface, buffer: usize) -> io::Result<Self> {
        let Socket {
            handle,
            fill,
            receive,
            send,
            completion,
        } = socket;
        let receiver = Receiver::new(handle.clone(), fill, receive, interface)?;
        let sender = Sender::new(handle.clone(), send, completion, interface, buffer)?;
        Ok(Self {
            receiver: Exclusive::new(receiver),
            sender: Exclusive::new(sender),
            socket: handle.fd,
        })
    }
}

/// A chunk for a port that is being opened.
fn first_chunk(cache: &mut Cache) -> io::Result<Frame> {
    cache
        .alloc_chunk()
        .ok_or_else(|| io::Error::other("the pool has too few chunks"))
}

impl Port for XdpPort {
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
        self.queues[queue].sender.enter().send(cache, frames)
    }

    fn is_flushed(&self, queue: usize) -> bool {
        self.queues[queue].sender.enter().is_flushed()
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.queues[queue].socket.as_fd())
    }

    fn arm(&self, queue: usize) -> bool {
        self.queues[queue].receiver.enter().is_empty()
    }

    fn losses(&self) -> Losses {
        let mut losses = Losses::default();
        for queue in &self.queues {
            if let Ok(kernel) = sockopt::xdp_statistics(&queue.socket) {
                losses.receive += kernel.rx_dropped + kernel.rx_ring_full.unwrap_or(0);
                losses.send += kernel.tx_invalid_descs;
            }
            losses.receive += queue.receiver.enter().lost;
            losses.send += queue.sender.enter().lost;
        }
        losses
    }
}

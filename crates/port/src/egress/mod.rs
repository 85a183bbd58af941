//! A host's own egress.
//!
//! 1. `bpf/egress.c` runs first at the interface's egress. It adds a `note` of the mark and the
//!    socket to each frame, and hands it to a private TAP.
//! 2. Where the kernel can push back, `queues` reads the TAP, as far as `senders` allows for each
//!    socket. Elsewhere a packet socket's ring takes a copy of each frame that the TAP is given.
//! 3. A packet socket sends the frame on the interface. The program knows that socket, gives the
//!    frame its mark back, and lets it through to the other filters and the qdisc.

mod note;
mod queues;
mod senders;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aya::include_bytes_aligned;
use fairwire_buffer::{Cache, Frame, Origin};
use fairwire_metronome::clock;

use self::note::Note;
use self::queues::{Files, MOST_QUEUES, Queues};
use self::senders::Senders;
use crate::bpf::{self, Hook, Kind, Object, Shared, Side};
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::heartbeat::Word;
use crate::packet::Sender;
use crate::tap::Device;
use crate::tap::device::{IFF_BACKPRESSURE, PRIVATE_NAME};
use crate::{Attachment, Error, Heartbeat, Interface, Losses, PacketPort, Port, qdisc};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/egress.o");

/// The frames that may wait for the daemon in one queue: a default buffer of short ones for each
/// socket that could have a pen. A socket whose frames are dropped here is not slowed.
const BACKLOG: u32 = 288 * MOST_QUEUES as u32;
/// Those of them that no longer count against their sockets.
const UNCHARGED: u32 = 128;

/// A program can lengthen a frame that is not merged only up to four pages, less the kernel's share.
const LARGEST_MTU: usize = 15_000;

// The words of `struct daemon` that follow its two sockets.
const MARKS_USED: usize = 2;
const MARKS: usize = 3;
const ADDRESS: usize = 4;

/// How to open an [`EgressPort`].
#[derive(Clone, Copy, Debug)]
pub struct EgressOptions {
    /// About how many bytes may wait in the kernel to be sent before the port refuses more.
    pub send_buffer: usize,
    /// How to attach the BPF program.
    pub attachment: Attachment,
    /// Whether to block a socket that sends faster than its frames leave, if the kernel can.
    pub slows_senders: bool,
}

impl Default for EgressOptions {
    fn default() -> Self {
        Self {
            send_buffer: 4 << 20,
            attachment: Attachment::default(),
            slows_senders: true,
        }
    }
}

/// One side of a cut in an interface's way out. The host's side receives what the host sends, for
/// as long as its [`Heartbeat`] beats. The wire's side has no queue to receive from.
///
/// What is sent on either side leaves by the interface.
pub struct EgressPort {
    cut: Arc<Cut>,
    is_host: bool,
}

struct Cut {
    // In the order of undoing.
    _hook: Hook,
    heartbeat: Heartbeat,
    inlet: Inlet,
    /// The interface's own.
    address: [u8; 6],
    tap: Device,
    sender: Exclusive<Sender>,
    daemon: Shared,
    marks: Shared,
}

/// How frames come from the TAP.
enum Inlet {
    /// A read for each, since a socket is slowed only by frames that stay unread.
    Queues(Box<Exclusive<Queues>>, OwnedFd),
    /// Nothing reads the TAP, which drops each frame once it has been copied.
    Ring(PacketPort),
}

impl EgressPort {
    /// The wire's side and the host's, of an interface in the calling thread's network namespace.
    pub fn pair(interface: &Interface, options: EgressOptions) -> Result<[Self; 2], Error> {
        let cut = Arc::new(Cut::open(interface, options)?);
        Ok([false, true].map(|is_host| Self {
            cut: Arc::clone(&cut),
            is_host,
        }))
    }

    /// Whether a socket that sends faster than its frames leave is blocked.
    pub fn slows_senders(&self) -> bool {
        matches!(self.cut.inlet, Inlet::Queues(..))
    }
}

impl Cut {
    fn open(interface: &Interface, options: EgressOptions) -> Result<Self, Error> {
        let setup = Setup {
            name: &interface.name,
            capabilities: bpf::CAPABILITIES,
        };
        let too_large = || io::Error::other(format!("its MTU is over {LARGEST_MTU}; lower it"));
        let fits = (interface.mtu <= LARGEST_MTU).then_some(());
        setup.step("take outgoing frames", fits.ok_or_else(too_large))?;
        let sender = Sender::open(interface, options.send_buffer);
        let sender = setup.step("open a packet socket", sender)?;
        let tap = setup.step("make a TAP", open_tap(options.slows_senders))?;
        let ring = (tap.queues.len() == 1).then(|| PacketPort::watch(&tap.interface.name));
        let ring = ring.transpose()?;

        let load = || {
            let mut object = Object::parse(OBJECT)?;
            let heartbeat = Heartbeat::new(&mut object, 1)?;
            heartbeat.set(Word::Tap, tap.interface.index.into());
            let (daemon, marks) = (object.share("daemon")?, object.share("marks")?);
            for (word, cookie) in daemon.iter().zip(sender.cookies()?) {
                word.store(cookie, Relaxed);
            }
            daemon[ADDRESS].store(bpf::address_word(interface.address), Relaxed);
            let senders = object.share("senders")?;
            let inlet = match ring {
                Some(ring) => Inlet::Ring(ring),
                None => {
                    tap.steer_by(&object.load("steer", Kind::SocketFilter)?)?;
                    let senders = Senders::new(senders, tap.queues.len());
                    let queues = Exclusive::new(Queues::new(senders, interface.address));
                    Inlet::Queues(queues.into(), queues::watch(&tap.queues)?)
                }
            };
            let program = object.load("divert", Kind::Classifier)?;
            io::Result::Ok((program, heartbeat, inlet, daemon, marks))
        };
        let (program, heartbeat, inlet, daemon, marks) =
            setup.step("load the BPF program", load())?;
        let hook = Hook::attach(&program, interface, Side::Egress, options.attachment);
        Ok(Self {
            _hook: setup.step("attach the BPF program", hook)?,
            heartbeat,
            inlet,
            address: interface.address,
            tap,
            sender: Exclusive::new(sender),
            daemon,
            marks,
        })
    }

    fn files<'a>(&'a self, epoll: &'a OwnedFd) -> Files<'a> {
        let queues = &self.tap.queues;
        Files { queues, epoll }
    }

    /// Tells the program the marks of the frames that it is about to see.
    fn announce(&self, frames: &[Frame]) {
        let last = frames.iter().rposition(|frame| frame.origin().mark != 0);
        let marked = &frames[..last.map_or(0, |last| last + 1)];
        // Every sender's CPU reads these words' cache line, so they are left alone when possible.
        if marked.is_empty() && self.daemon[MARKS].load(Relaxed) == 0 {
            return;
        }
        for (word, frame) in self.marks.iter().zip(marked) {
            word.store(frame.origin().mark.into(), Relaxed);
        }
        self.daemon[MARKS_USED].store(0, Relaxed);
        self.daemon[MARKS].store(marked.len() as u64, Relaxed);
    }
}

fn open_tap(slows_senders: bool) -> io::Result<Device> {
    let tap = if slows_senders && Device::can_push_back()? {
        let tap = Device::open(PRIVATE_NAME, IFF_BACKPRESSURE, MOST_QUEUES)?;
        tap.keep_private(UNCHARGED)?;
        let index = tap.interface.index;
        qdisc::add_fifos(&tap.netlink, index, MOST_QUEUES as u16, BACKLOG)?;
        tap
    } else {
        let tap = Device::open(PRIVATE_NAME, 0, 1)?;
        tap.keep_private(1)?;
        qdisc::remove_queueing(&tap.netlink, tap.interface.index)?;
        tap
    };
    tap.bring_up()?;
    Ok(tap)
}

impl Port for EgressPort {
    fn queues(&self) -> usize {
        self.is_host.into()
    }

    fn descriptors(&self) -> usize {
        match &self.cut.inlet {
            Inlet::Queues(..) => MOST_QUEUES * BACKLOG as usize,
            Inlet::Ring(ring) => ring.descriptors(),
        }
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        assert!(queue < self.queues());
        let (cut, before) = (&*self.cut, frames.len());
        match &cut.inlet {
            Inlet::Queues(queues, epoll) => {
                let (mut queues, files) = (queues.enter(), cut.files(epoll));
                let (now, end) = (clock::now(), before.saturating_add(max));
                match cut.heartbeat.is_alive(now) {
                    true => queues.receive(files, now, cache, frames, end)?,
                    false => queues.flush(files, now, cache, frames, end)?,
                }
            }
            Inlet::Ring(ring) => {
                ring.receive(0, cache, frames, max)?;
                let is_stray = |frame: &mut Frame| {
                    let note = Note::remove(frame, cut.address);
                    note.map(|Note { mark, .. }| frame.set_origin(Origin { mark, sender: 0 }))
                        .is_none()
                };
                frames.extract_if(before.., is_stray).for_each(drop);
            }
        }
        Ok(frames.len() - before)
    }

    fn send(&self, _queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let cut = &*self.cut;
        let taken = (cut.sender.enter()).send_announced(frames, |run| cut.announce(run))?;
        if let Inlet::Queues(queues, _) = &cut.inlet {
            let senders = &mut queues.enter().senders;
            (frames[..taken].iter()).for_each(|frame| senders.leave(frame.origin().sender));
        }
        frames.drain(..taken).for_each(|frame| cache.free(frame));
        Ok(taken)
    }

    fn wake_fd(&self, _queue: usize) -> Option<BorrowedFd<'_>> {
        match &self.cut.inlet {
            Inlet::Queues(_, epoll) => Some(epoll.as_fd()),
            Inlet::Ring(ring) => ring.wake_fd(0),
        }
    }

    fn arm(&self, _queue: usize) -> bool {
        match &self.cut.inlet {
            Inlet::Queues(queues, epoll) => {
                !queues.enter().is_ready(self.cut.files(epoll), clock::now())
            }
            Inlet::Ring(ring) => ring.arm(0),
        }
    }

    fn losses(&self) -> Losses {
        let (cut, mut losses) = (&*self.cut, Losses::default());
        match &cut.inlet {
            _ if !self.is_host => losses.send = cut.sender.enter().lost,
            Inlet::Queues(queues, _) => {
                let tap = &cut.tap;
                let queued = qdisc::drops(&tap.netlink, tap.interface.index).unwrap_or(0);
                losses.receive = queued + tap.drops()[1] + queues.enter().reader.lost;
            }
            Inlet::Ring(ring) => losses.receive = ring.losses().receive,
        }
        losses
    }

    fn heartbeat(&self) -> Option<&Heartbeat> {
        self.is_host.then_some(&self.cut.heartbeat)
    }
}

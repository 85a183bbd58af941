//! A host's own egress.
//!
//! 1. `bpf/egress.c` runs first at the interface's egress. It adds a `note` of the mark and the
//!    socket to each frame, and hands it to a private TAP.
//! 2. The `inlet` takes it from there. Where the kernel can push back, it reads the TAP's `queues`
//!    as far as `senders` allows for each socket. Elsewhere a packet socket's ring gets a copy.
//! 3. A packet socket sends the frame on the interface. The program knows that socket, gives the
//!    frame its mark back, and lets it through to the other filters and the qdisc.

mod inlet;
mod note;
mod queues;
mod senders;

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aya::include_bytes_aligned;
use fairwire_buffer::{Cache, Frame};

use self::inlet::Inlet;
use crate::bpf::{self, Hook, Kind, Object, Shared, Side};
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::heartbeat::Word;
use crate::packet::Sender;
use crate::{Attachment, Error, Heartbeat, Interface, Losses, Port};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/egress.o");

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
    sender: Exclusive<Sender>,
    daemon: Shared,
    marks: Shared,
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
        self.cut.inlet.slows_senders()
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
        let mut object = setup.step("load the BPF program", Object::parse(OBJECT))?;
        let inlet = Inlet::open(&mut object, interface.address, options.slows_senders, setup)?;

        let mut load = || {
            let heartbeat = Heartbeat::new(&mut object, 1)?;
            heartbeat.set(Word::Tap, inlet.tap.interface.index.into());
            let (daemon, marks) = (object.share("daemon")?, object.share("marks")?);
            for (word, cookie) in daemon.iter().zip(sender.cookies()?) {
                word.store(cookie, Relaxed);
            }
            daemon[ADDRESS].store(bpf::address_word(interface.address), Relaxed);
            let program = object.load("divert", Kind::Classifier)?;
            io::Result::Ok((program, heartbeat, daemon, marks))
        };
        let (program, heartbeat, daemon, marks) = setup.step("load the BPF program", load())?;
        let hook = Hook::attach(&program, interface, Side::Egress, options.attachment);
        Ok(Self {
            _hook: setup.step("attach the BPF program", hook)?,
            heartbeat,
            inlet,
            sender: Exclusive::new(sender),
            daemon,
            marks,
        })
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

impl Port for EgressPort {
    fn queues(&self) -> usize {
        self.is_host.into()
    }

    fn descriptors(&self) -> usize {
        self.cut.inlet.descriptors()
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        assert!(queue < self.queues());
        (self.cut.inlet).receive(&self.cut.heartbeat, cache, frames, max)
    }

    fn send(&self, _queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let cut = &*self.cut;
        let taken = (cut.sender.enter()).send_announced(frames, |run| cut.announce(run))?;
        cut.inlet.note_sent(&frames[..taken]);
        frames.drain(..taken).for_each(|frame| cache.free(frame));
        Ok(taken)
    }

    fn wake_fd(&self, _queue: usize) -> Option<BorrowedFd<'_>> {
        self.cut.inlet.wake_fd()
    }

    fn arm(&self, _queue: usize) -> bool {
        self.cut.inlet.arm()
    }

    fn losses(&self) -> Losses {
        let mut losses = Losses::default();
        match self.is_host {
            true => losses.receive = self.cut.inlet.lost(),
            false => losses.send = self.cut.sender.enter().lost,
        }
        losses
    }

    fn heartbeat(&self) -> Option<&Heartbeat> {
        self.is_host.then_some(&self.cut.heartbeat)
    }
}

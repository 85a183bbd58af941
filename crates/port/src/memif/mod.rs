//! The memif back end: rings in memory that is shared with one other process.
//!
//! 1. The `keeper`, a thread of the port's own, meets the peer on a `socket`.
//! 2. The `handshake` passes the client's `memory` to the server, and a bell for each ring.
//! 3. Callers' threads `receive` and `send` by copying. Nothing that the peer writes is trusted.
//! 4. When the peer leaves or breaks a rule, the keeper takes the rings away, and starts again.

mod channel;
mod handshake;
mod keeper;
mod memory;
mod message;
mod receive;
mod send;
mod socket;
#[cfg(test)]
mod tests;
mod window;

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use fairwire_buffer::{Cache, Frame};
use rustix::event::{Timespec, epoll};

use self::channel::Fault;
use self::keeper::Keeper;
use self::receive::Receiver;
use self::send::Sender;
use self::socket::Listener;
use crate::bell::Bell;
use crate::exclusive::Exclusive;
use crate::finisher::Finisher;
use crate::{Error, Losses, Port};

const LONGEST_FRAME: usize = u16::MAX as usize;
const MOST_QUEUES: u16 = 256;

const MISCOUNTED: Fault = "a ring's count went backwards, or too far";
const OUT_OF_BOUNDS: Fault = "a buffer is out of bounds";

/// How to open a [`MemifPort`].
#[derive(Clone, Debug)]
pub struct MemifOptions {
    /// The control socket. A leading `@` makes it abstract.
    pub path: PathBuf,
    /// Whether to connect instead of listening.
    pub is_client: bool,
    /// The number that both ends give the interface.
    pub id: u32,
    /// The most rings each way, from 1 to 256. The peer may settle for fewer.
    pub queues: u16,
}

/// One end of a memif link. While it has no peer, what it is given to send is lost.
pub struct MemifPort {
    shared: Arc<Shared>,
    keeper: Option<JoinHandle<()>>,
}

struct Shared {
    queues: Vec<Queue>,
    outgoing: Exclusive<Outgoing>,
    is_connected: AtomicBool,
    stop: Bell,
}

struct Queue {
    side: Exclusive<Incoming>,
    /// An epoll set, so that callers keep one descriptor while peers come and go.
    waker: OwnedFd,
    nudge: Bell,
}

#[derive(Default)]
struct Incoming {
    receiver: Option<Receiver>,
    lost: u64,
}

#[derive(Default)]
struct Outgoing {
    finisher: Finisher,
    sender: Option<Sender>,
    lost: u64,
}

impl Queue {
    fn new() -> io::Result<Self> {
        let queue = Self {
            side: Exclusive::new(Incoming::default()),
            waker: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            nudge: Bell::new()?,
        };
        queue.listen_to(&queue.nudge)?;
        Ok(queue)
    }

    fn listen_to(&self, bell: &Bell) -> io::Result<()> {
        let (data, edges) = (epoll::EventData::new_u64(0), epoll::EventFlags::ET);
        Ok(epoll::add(
            &self.waker,
            bell,
            data,
            edges | epoll::EventFlags::IN,
        )?)
    }
}

impl Incoming {
    /// Takes the ring away, and counts the slots that were never read as lost.
    fn retire(&mut self) -> Option<Receiver> {
        (self.receiver.take()).inspect(|receiver| self.lost += receiver.unread())
    }
}

impl MemifPort {
    /// Starts listening or calling, in the calling thread's network namespace, and returns at once.
    pub fn open(mut options: MemifOptions) -> Result<Self, Error> {
        options.queues = options.queues.clamp(1, MOST_QUEUES);
        let name = format!("memif:{}", options.path.display());
        let listener = (!options.is_client).then(|| Listener::bind(&options.path));
        let listener = listener.transpose().map_err(Error::of(&name, "listen"))?;
        let start = || {
            let shared = Arc::new(Shared {
                queues: ((0..options.queues).map(|_| Queue::new())).collect::<Result<_, _>>()?,
                outgoing: Exclusive::new(Outgoing::default()),
                is_connected: AtomicBool::new(false),
                stop: Bell::new()?,
            });
            let keeper = Keeper {
                name: name.clone(),
                options,
                listener,
                shared: Arc::clone(&shared),
            };
            let thread = thread::Builder::new().name("memif".into());
            let keeper = Some(thread.spawn(|| keeper.run())?);
            Ok(Self { shared, keeper })
        };
        start().map_err(Error::of(&name, "start a thread"))
    }

    /// Whether a peer has finished its handshake, and is still there.
    pub fn is_connected(&self) -> bool {
        self.shared.is_connected.load(Ordering::Acquire)
    }
}

impl Drop for MemifPort {
    fn drop(&mut self) {
        self.shared.stop.ring();
        let _ = self.keeper.take().map(JoinHandle::join);
    }
}

impl Port for MemifPort {
    fn queues(&self) -> usize {
        self.shared.queues.len()
    }

    fn descriptors(&self) -> usize {
        1 << handshake::CLIENT_LOG2_SLOTS
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let Incoming { receiver, lost } = &mut *self.shared.queues[queue].side.enter();
        let before = frames.len();
        if let Some(receiver) = receiver
            && !receiver.channel.has_failed()
            && let Err(fault) = receiver.receive(cache, frames, max, lost)
        {
            receiver.channel.fail(fault);
        }
        Ok(frames.len() - before)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        assert!(queue < self.queues());
        let Outgoing {
            finisher,
            sender,
            lost,
        } = &mut *self.shared.outgoing.enter();
        finisher.send(cache, frames, |cache, frames| {
            let sender = sender.as_mut().filter(|it| !it.channel.has_failed());
            let sent = sender.and_then(|sender| {
                let sent = sender.send(frames, lost);
                sent.map_err(|fault| sender.channel.fail(fault)).ok()
            });
            let taken = sent.unwrap_or_else(|| {
                *lost += frames.len() as u64;
                frames.len()
            });
            frames.drain(..taken).for_each(|frame| cache.free(frame));
            Ok(())
        })
    }

    fn burst(&self) -> usize {
        512
    }

    fn is_flushed(&self, _queue: usize) -> bool {
        self.shared.outgoing.enter().finisher.is_flushed()
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.shared.queues[queue].waker.as_fd())
    }

    fn arm(&self, queue: usize) -> bool {
        let queue = &self.shared.queues[queue];
        // Forgets past edges. This comes first, so that none after the check below is lost.
        let mut edges = [MaybeUninit::uninit(); 2];
        let _ = epoll::wait(&queue.waker, &mut edges, Some(&Timespec::default()));
        queue.side.enter().receiver.as_mut().is_none_or(|receiver| {
            receiver.arm();
            receiver.is_empty() || receiver.channel.has_failed()
        })
    }

    fn losses(&self) -> Losses {
        let queues = self.shared.queues.iter();
        let receive = queues.map(|queue| queue.side.enter().lost).sum();
        let outgoing = self.shared.outgoing.enter();
        Losses {
            receive,
            send: outgoing.lost + outgoing.finisher.lost,
        }
    }
}

//! Reading the TAP's queues in turn.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::time::Duration;

use fairwire_buffer::{Cache, Frame, Origin};
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;

use super::note::Note;
use super::senders::Senders;
use crate::Heartbeat;
use crate::bpf::Shared;
use crate::tap::Reader;

/// Queue zero, and the pens. Each is a bit of a `u128`.
pub(super) const MOST_QUEUES: usize = 128;

/// How often to look for pens to free, in nanoseconds.
const TIDY_EVERY: u64 = 100_000_000;

/// The descriptors of a TAP's queues, and an epoll that reports each frame put in one.
#[derive(Clone, Copy)]
pub(super) struct Files<'a> {
    pub queues: &'a [OwnedFd],
    pub epoll: &'a OwnedFd,
}

pub(super) fn watch(queues: &[OwnedFd]) -> io::Result<OwnedFd> {
    let all = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (index, queue) in (0..).zip(queues) {
        let edges = epoll::EventFlags::IN | epoll::EventFlags::ET;
        epoll::add(&all, queue, epoll::EventData::new_u64(index), edges)?;
    }
    Ok(all)
}

pub(super) struct Queues {
    pub reader: Reader,
    pub senders: Senders<Shared>,
    /// The interface's own.
    address: [u8; 6],
    /// The queues that have had a frame since they were last found empty.
    filled: u128,
    last_pen: u32,
    /// Queue zero and the pens go first by turns, so that neither starves the other.
    pens_first: bool,
    tidied: u64,
}

impl Queues {
    pub fn new(senders: Senders<Shared>, address: [u8; 6]) -> Self {
        Self {
            reader: Reader::new(),
            senders,
            address,
            filled: 0,
            last_pen: 0,
            pens_first: false,
            tidied: 0,
        }
    }

    /// Reads until `frames` is `end` long, or until no queue has a frame that may be read.
    pub fn receive(
        &mut self,
        files: Files,
        now: u64,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        end: usize,
    ) -> io::Result<()> {
        self.look(files, Duration::ZERO)?;
        if now > self.tidied + TIDY_EVERY {
            self.tidied = now;
            let empty = (1..files.queues.len()).filter(|queue| self.filled >> queue & 1 == 0);
            empty.for_each(|queue| self.senders.tidy(queue, now));
        }
        self.pens_first ^= true;
        let first = (!self.pens_first && self.filled & 1 != 0).then_some(0);
        let last = (self.pens_first && self.filled & 1 != 0).then_some(0);
        let pens = in_turn(self.filled & !1, self.last_pen + 1);
        for queue in first.into_iter().chain(pens).chain(last) {
            if frames.len() == end {
                break;
            }
            let room = self.senders.room(queue, now).min(end - frames.len());
            if queue != 0 && room > 0 {
                self.last_pen = queue as u32;
            }
            self.read(files, queue, room, now, cache, frames)?;
        }
        Ok(())
    }

    /// As [`receive`](Self::receive), but holds nothing back, and waits for the qdisc to refill a
    /// queue. It is for when no more frames are being taken.
    pub fn flush(
        &mut self,
        files: Files,
        now: u64,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        end: usize,
    ) -> io::Result<()> {
        self.look(files, Duration::ZERO)?;
        while self.filled != 0 && frames.len() < end {
            // Queue zero has the older frames of a socket that was given a pen.
            let queue = self.filled.trailing_zeros() as usize;
            self.read(files, queue, end - frames.len(), now, cache, frames)?;
            if self.filled == 0 || queue == 0 && self.filled & 1 == 0 {
                self.look(files, Duration::from_nanos(Heartbeat::HANDOVER))?;
            }
        }
        Ok(())
    }

    /// Whether [`receive`](Self::receive) might find a frame. If not, the next one ends a wait on
    /// the epoll.
    pub fn is_ready(&mut self, files: Files, now: u64) -> bool {
        self.look(files, Duration::ZERO).is_err()
            || in_turn(self.filled, 0).any(|queue| self.senders.room(queue, now) > 0)
    }

    fn look(&mut self, files: Files, patience: Duration) -> io::Result<()> {
        let mut events = [MaybeUninit::uninit(); MOST_QUEUES];
        let patience = Timespec::try_from(patience).unwrap_or_default();
        match epoll::wait(files.epoll, &mut events, Some(&patience)) {
            Ok((events, _)) => (events.iter()).for_each(|it| self.filled |= 1 << it.data.u64()),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn read(
        &mut self,
        files: Files,
        queue: usize,
        most: usize,
        now: u64,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
    ) -> io::Result<()> {
        let end = frames.len() + most;
        while frames.len() < end {
            let Some(mut frame) = self.reader.read(&files.queues[queue], cache)? else {
                self.filled &= !(1 << queue);
                break;
            };
            let Some(note) = Note::remove(&mut frame, self.address) else {
                continue;
            };
            let ticket = |socket| self.senders.enter(socket, queue, now);
            frame.set_origin(Origin {
                mark: note.mark,
                sender: note.socket.map_or(0, ticket),
            });
            frames.push(frame);
        }
        Ok(())
    }
}

/// The bits of `set`, from `first` up and then round from zero.
fn in_turn(set: u128, first: u32) -> impl Iterator<Item = usize> {
    let mut rest = set.rotate_right(first);
    std::iter::from_fn(move || {
        let bit = (rest != 0).then(|| rest.trailing_zeros())?;
        rest &= rest - 1;
        Some(((bit + first) % u128::BITS) as usize)
    })
}

//! The private TAP, and how frames come from it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use fairwire_buffer::{Cache, Frame, Origin};
use fairwire_metronome::clock;

use super::note::Note;
use super::queues::{self, Files, MOST_QUEUES, Queues};
use super::senders::Senders;
use crate::bpf::{Kind, Object};
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::tap::Device;
use crate::tap::device::{IFF_BACKPRESSURE, PRIVATE_NAME};
use crate::{Error, Heartbeat, PacketPort, Port, qdisc};

/// The frames that may wait for the daemon in one queue: a default buffer of short ones for each
/// socket that could have a pen. A socket whose frames are dropped here is not slowed.
const BACKLOG: u32 = 288 * MOST_QUEUES as u32;
/// Those of them that no longer count against their sockets.
const UNCHARGED: u32 = 128;

pub(super) struct Inlet {
    way: Way,
    pub tap: Device,
    /// That of the interface whose frames these are.
    address: [u8; 6],
}

enum Way {
    /// A read for each frame, since a socket is slowed only by frames that stay unread.
    Queues(Box<Exclusive<Queues>>, OwnedFd),
    /// Nothing reads the TAP, which drops each frame once it has been copied.
    Ring(PacketPort),
}

impl Inlet {
    /// Also makes the map `senders` of `object`.
    pub fn open(
        object: &mut Object,
        address: [u8; 6],
        slows_senders: bool,
        setup: Setup,
    ) -> Result<Self, Error> {
        let tap = setup.step("make a TAP", open_tap(slows_senders))?;
        let senders = setup.step("load the BPF program", object.share("senders"))?;
        let way = if tap.queues.len() == 1 {
            Way::Ring(PacketPort::watch(&tap.interface.name)?)
        } else {
            let steered = object
                .load("steer", Kind::SocketFilter)
                .and_then(|it| tap.steer_by(&it));
            setup.step("load the BPF program", steered)?;
            let queues = Queues::new(Senders::new(senders, tap.queues.len()), address);
            let epoll = setup.step("make a TAP", queues::watch(&tap.queues))?;
            Way::Queues(Exclusive::new(queues).into(), epoll)
        };
        Ok(Self { way, tap, address })
    }

    pub fn slows_senders(&self) -> bool {
        matches!(self.way, Way::Queues(..))
    }

    fn files<'a>(&'a self, epoll: &'a OwnedFd) -> Files<'a> {
        let queues = &self.tap.queues;
        Files { queues, epoll }
    }

    pub fn descriptors(&self) -> usize {
        match &self.way {
            Way::Queues(..) => MOST_QUEUES * BACKLOG as usize,
            Way::Ring(ring) => ring.descriptors(),
        }
    }

    pub fn receive(
        &self,
        heartbeat: &Heartbeat,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let before = frames.len();
        match &self.way {
            Way::Queues(queues, epoll) => {
                let (mut queues, files) = (queues.enter(), self.files(epoll));
                let (now, end) = (clock::now(), before.saturating_add(max));
                match heartbeat.is_alive(now) {
                    true => queues.receive(files, now, cache, frames, end)?,
                    false => queues.flush(files, now, cache, frames, end)?,
                }
            }
            Way::Ring(ring) => {
                ring.receive(0, cache, frames, max)?;
                let is_stray = |frame: &mut Frame| {
                    let Some(Note { mark, .. }) = Note::remove(frame, self.address) else {
                        return true;
                    };
                    frame.set_origin(Origin { mark, sender: 0 });
                    false
                };
                frames.extract_if(before.., is_stray).for_each(drop);
            }
        }
        Ok(frames.len() - before)
    }

    /// Lets the sockets of frames that have left send more.
    pub fn note_sent(&self, frames: &[Frame]) {
        if let Way::Queues(queues, _) = &self.way {
            let senders = &mut queues.enter().senders;
            frames
                .iter()
                .for_each(|it| senders.leave(it.origin().sender));
        }
    }

    pub fn wake_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.way {
            Way::Queues(_, epoll) => Some(epoll.as_fd()),
            Way::Ring(ring) => ring.wake_fd(0),
        }
    }

    pub fn arm(&self) -> bool {
        match &self.way {
            Way::Queues(queues, epoll) => !queues.enter().is_ready(self.files(epoll), clock::now()),
            Way::Ring(ring) => ring.arm(0),
        }
    }

    pub fn lost(&self) -> u64 {
        match &self.way {
            Way::Queues(queues, _) => {
                let tap = &self.tap;
                let queued = qdisc::drops(&tap.netlink, tap.interface.index).unwrap_or(0);
                queued + tap.drops()[1] + queues.enter().reader.lost
            }
            Way::Ring(ring) => ring.losses().receive,
        }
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

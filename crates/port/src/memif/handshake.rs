//! From a connected socket to rings. The client makes the memory, and the server checks it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{self, MemfdFlags, SealFlags};

use super::MemifOptions;
use super::channel::Channel;
use super::memory::{Descriptor, LOG2_SLOTS, Region, Ring};
use super::message::{Hello, Message, Place, VERSION};
use crate::bell::Bell;

const REGIONS: usize = 16;
const MOST_MEMORY: u64 = 2 << 30;

/// The size of a client's rings, as a power of two, and of their buffers: DPDK's and VPP's own.
pub(super) const CLIENT_LOG2_SLOTS: u8 = 10;
const BUFFER: u32 = 2048;
/// An odd number of cache lines keeps frames' headers out of each other's cache sets.
const STRIDE: u32 = BUFFER + 64;

/// One ring, with what its side needs to use it.
pub(super) struct Track {
    pub ring: Ring,
    pub bell: Arc<Bell>,
    /// Where its buffers start, if this side is the client and so chooses them.
    pub buffers: Option<u32>,
}

impl Track {
    /// A client's empty buffer for a slot.
    #[inline]
    pub fn own_buffer(&self, count: u16) -> Option<Descriptor> {
        self.buffers.map(|first| Descriptor {
            is_chained: false,
            region: 0,
            offset: first + u32::from(count & (self.ring.slots() - 1)) * STRIDE,
            len: BUFFER,
        })
    }
}

type Placed = Vec<(Place, Track)>;

pub(super) struct Tracks {
    pub incoming: Vec<Track>,
    /// Only the first ring is sent on, which keeps frames in the order that they were given.
    pub outgoing: Track,
}

impl Tracks {
    fn new(all: Placed, is_server: bool) -> io::Result<Self> {
        let (incoming, outgoing): (Vec<_>, Vec<_>) =
            (all.into_iter()).partition(|(place, _)| place.to_server == is_server);
        let first = outgoing.into_iter().next().filter(|_| !incoming.is_empty());
        let (_, outgoing) = first.ok_or_else(|| io::Error::other("each way needs a ring"))?;
        let incoming = incoming.into_iter().map(|(_, track)| track).collect();
        Ok(Self { incoming, outgoing })
    }
}

fn require(holds: bool, otherwise: &str) -> io::Result<()> {
    holds
        .then_some(())
        .ok_or_else(|| io::Error::other(otherwise))
}

pub(super) fn unexpected() -> io::Error {
    io::Error::other("a message came out of turn, or without its descriptor")
}

/// The server's part, but for its last message: [`Message::Connected`].
pub(super) fn serve(
    channel: &Channel,
    options: &MemifOptions,
    stop: BorrowedFd<'_>,
) -> io::Result<Tracks> {
    let hello = Hello {
        versions: [VERSION; 2],
        last_region: REGIONS as u16 - 1,
        last_ring_to_client: options.queues - 1,
        last_ring_to_server: options.queues - 1,
        log2_slots: LOG2_SLOTS,
    };
    channel.send(&Message::Hello(hello), None)?;
    let Message::Init {
        version,
        id,
        is_ethernet,
    } = channel.next(stop)?.0
    else {
        return Err(unexpected());
    };
    require(version == VERSION, "only memif 2.0 is spoken")?;
    require(is_ethernet, "only Ethernet frames are carried")?;
    let wanted = options.id;
    require(id == wanted, &format!("the id is {wanted}, not {id}"))?;

    let (mut regions, mut memory, mut rings) = (Vec::new(), 0, Vec::new());
    let mut counts = [0; 2];
    loop {
        channel.send(&Message::Ack, None)?;
        match channel.next(stop)? {
            (Message::AddRegion { index, size }, Some(file)) => {
                let is_next = usize::from(index) == regions.len() && regions.len() < REGIONS;
                require(is_next, "regions are too many, or out of order")?;
                memory = size.saturating_add(memory);
                require(memory <= MOST_MEMORY, "the regions exceed 2 GiB")?;
                regions.push(Region::map(&file, size)?);
            }
            (Message::AddRing(place), Some(bell)) => {
                let count = &mut counts[usize::from(place.to_server)];
                let is_next = place.index == *count && *count < options.queues;
                require(is_next, "rings are too many, or out of order")?;
                *count += 1;
                rings.push((place, Bell::adopt(bell)?));
            }
            (Message::Connect, _) => break,
            _ => return Err(unexpected()),
        }
    }
    let regions = regions.into();
    let tracks = rings.into_iter().map(|(place, bell)| {
        let track = Track {
            ring: Ring::at(&regions, place, true)?,
            bell: Arc::new(bell),
            buffers: None,
        };
        Ok((place, track))
    });
    Tracks::new(tracks.collect::<io::Result<_>>()?, true)
}

/// The client's part.
pub(super) fn call(
    channel: &Channel,
    options: &MemifOptions,
    stop: BorrowedFd<'_>,
) -> io::Result<Tracks> {
    let Message::Hello(hello) = channel.next(stop)?.0 else {
        return Err(unexpected());
    };
    let [oldest, newest] = hello.versions;
    let is_spoken = (oldest..=newest).contains(&VERSION);
    require(is_spoken, "only memif 2.0 is spoken")?;
    let (file, size, tracks) = lay_out(hello, options.queues)?;

    let ask = |message: Message, fd: Option<BorrowedFd<'_>>, answer: Message| {
        channel.send(&message, fd)?;
        let is_answer = channel.next(stop)?.0 == answer;
        is_answer.then_some(()).ok_or_else(unexpected)
    };
    let init = Message::Init {
        version: VERSION,
        id: options.id,
        is_ethernet: true,
    };
    ask(init, None, Message::Ack)?;
    let region = Message::AddRegion { index: 0, size };
    ask(region, Some(file.as_fd()), Message::Ack)?;
    for (place, track) in &tracks {
        let bell = Some(track.bell.as_fd());
        ask(Message::AddRing(*place), bell, Message::Ack)?;
    }
    ask(Message::Connect, None, Message::Connected)?;
    Tracks::new(tracks, false)
}

/// Makes one region, in which each ring is followed by its buffers.
fn lay_out(hello: Hello, queues: u16) -> io::Result<(OwnedFd, u64, Placed)> {
    let log2_slots = hello.log2_slots.min(CLIENT_LOG2_SLOTS);
    let ring = Ring::bytes(log2_slots).next_multiple_of(64) as u32;
    let step = ring + (STRIDE << log2_slots);
    let rings = |to_server, last: u16| (0..=last.min(queues - 1)).map(move |it| (to_server, it));
    let places: Vec<_> = rings(true, hello.last_ring_to_server)
        .chain(rings(false, hello.last_ring_to_client))
        .zip(0..)
        .map(|((to_server, index), position)| Place {
            to_server,
            index,
            region: 0,
            offset: position * step,
            log2_slots,
        })
        .collect();

    let size = places.len() as u64 * u64::from(step);
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let file = fs::memfd_create("fairwire-memif", flags)?;
    fs::ftruncate(&file, size)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    let regions = Arc::from([Region::map(&file, size)?]);
    let tracks = places.into_iter().map(|place| {
        let track = Track {
            ring: Ring::at(&regions, place, false)?,
            bell: Arc::new(Bell::new()?),
            buffers: Some(place.offset + ring),
        };
        Ok((place, track))
    });
    Ok((file, size, tracks.collect::<io::Result<_>>()?))
}

//! Clients over shared memory, in virtual time. Both ends are in this process.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use fairwire_arbiter::SendError;
use fairwire_arbiter::guest::{Buffers, Guest, Mode, Offer, Parcel, Remote, Shape};
use fairwire_arbiter::sched::{Cause, Cells, ClassId, Overhead};
use fairwire_mailbox::Memory;
use fairwire_testbed::eventually;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use crate::*;

pub const MAX_LEN: u32 = 1000;

/// Both ends of a guest.
pub struct Ends {
    pub guest: Guest,
    pub remote: Remote,
    pub buffers: Option<Buffers>,
    pub file: Arc<OwnedFd>,
    pub memory: View,
}

/// A second mapping of a guest's memory, to write anything in.
pub struct View(Buffers);

impl View {
    pub fn of(offer: &Offer) -> Self {
        let bytes = offer.layout.shape.bytes();
        let mut memory = Memory::open(offer.file.as_fd(), bytes).unwrap();
        Self(memory.buffers(1, bytes - 64))
    }

    /// Writes as many of `bytes` as fit.
    pub fn write(&mut self, bytes: &[u8], offset: usize) {
        let memory = &mut self.0.get_mut(0).unwrap()[offset..];
        let len = memory.len().min(bytes.len());
        memory[..len].copy_from_slice(&bytes[..len]);
    }
}

pub fn sockets() -> (Arc<OwnedFd>, OwnedFd) {
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    let (near, far) = socketpair(family, kind, SocketFlags::CLOEXEC, None).unwrap();
    (near.into(), far)
}

pub fn host(arbiter: &Arbiter, class: u32, mode: Mode, capacity: usize) -> Ends {
    host_charged(arbiter, class, (mode, capacity), Overhead::NONE)
}

fn host_charged(
    arbiter: &Arbiter,
    class: u32,
    (mode, capacity): (Mode, usize),
    overhead: Overhead,
) -> Ends {
    let (clients, (near, far)) = (arbiter.clients(), sockets());
    let shape = Shape::new(mode, capacity, MAX_LEN).unwrap();
    let invitation = clients.invite(ClassId(class), shape).unwrap();
    let offer = invitation.offer();
    let memory = View::of(&offer);
    let (remote, buffers) = Remote::attach(&offer, far).unwrap();
    Ends {
        guest: (clients.host(invitation, ClassId(class), overhead, near)).unwrap(),
        remote,
        buffers,
        file: offer.file,
        memory,
    }
}

impl Ends {
    /// Answers as a daemon does, only if the guest has called. True if it had.
    pub fn attend(&self) -> bool {
        is_readable(&self.guest) && self.guest.answer()
    }

    /// Hands over `len` bytes that all have the value `byte`.
    pub fn send_frame(&mut self, count: usize, byte: u8, len: u32) -> Result<(), SendError> {
        self.remote.client.ready()?;
        let buffer = count % 16;
        self.buffers
            .as_mut()
            .unwrap()
            .get_mut(buffer)
            .unwrap()
            .fill(byte);
        (self
            .remote
            .client
            .send(Request::new(buffer as u32, len).unwrap()))
        .map(drop)
    }
}

fn is_readable(socket: &impl AsFd) -> bool {
    poll(
        &mut [PollFd::new(socket, PollFlags::IN)],
        Some(&Timespec::default()),
    ) == Ok(1)
}

/// Copies frames, as a daemon's sink does. A handle is the number of a copy.
#[derive(Default)]
pub struct Copier {
    pub copies: Vec<Vec<u8>>,
    pub record: Record,
    pub replied: Vec<Reply>,
}

impl Sink for Copier {
    fn depart(&mut self, packet: Departure<u32>) {
        self.record.depart(packet);
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        self.record.discard(packet);
    }

    fn adopt(&mut self, frame: Parcel<'_>, _: ClassId, _: Nanos) -> Option<Request> {
        let mut copy = vec![0; frame.size()];
        frame.copy_to(&mut copy);
        let request = Request::new(self.copies.len() as u32, copy.len() as u32).ok();
        self.copies.push(copy);
        request
    }

    fn replied(&mut self, reply: Reply) {
        self.replied.push(reply);
    }
}

#[test]
fn guests_and_threads_share_one_link_by_weight() {
    let mut arbiter = Arbiter::new(&link(&[1, 2, 5])).unwrap();
    let mut thread = join(&arbiter, Options::class(ClassId(0)));
    let mut frames = host(&arbiter, 1, Mode::Frames, 16);
    let mut grants = host(&arbiter, 2, Mode::Grants, 64);
    let (mut sink, mut sent, mut granted) = (Copier::default(), 0, 0_usize);
    for now in 0..16_000 {
        fill(&mut thread, 0);
        fill(&mut grants.remote.client, 0);
        while frames.send_frame(sent, sent as u8, LEN).is_ok() {
            sent += 1;
        }
        frames.attend();
        grants.attend();
        arbiter.scan(Nanos(now * US), &mut sink);
        granted += replies(&mut grants.remote.client).len();
    }
    let of = |class| {
        sink.record
            .iter()
            .flatten()
            .filter(move |one| one.class.0 == class)
    };
    for (count, share) in [
        (of(0).count(), 2000),
        (of(1).count(), 4000),
        (granted, 10_000),
    ] {
        assert!(count.abs_diff(share) < 100, "{count} for {share}");
    }
    // Each buffer was filled again as soon as the mailbox had room.
    for (count, packet) in of(1).enumerate() {
        assert_eq!(
            sink.copies[packet.handle as usize],
            [count as u8; LEN as usize]
        );
    }
    assert_eq!(sink.replied.len(), granted);
}

#[test]
fn a_guest_calls_once_while_it_is_parked_and_never_while_it_is_polled() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let mut ends = host(&arbiter, 0, Mode::Grants, 64);
    for start in [0, 10_000] {
        (0..10).for_each(|_| _ = ends.remote.client.send(request(0)).unwrap());
        assert!(ends.attend() && !ends.attend());
        for now in start..start + 5000 {
            arbiter.scan(Nanos(now * US), &mut ());
            replies(&mut ends.remote.client);
            ends.remote.client.send(request(0)).unwrap();
            assert!(!is_readable(&ends.guest) && !is_readable(&ends.remote));
        }
        (5000..10_000).for_each(|now| _ = arbiter.scan(Nanos((start + now) * US), &mut ()));
        assert_eq!(arbiter.active_clients(), 0);
    }
}

#[test]
fn an_armed_guest_is_woken_by_a_grant_by_room_and_by_the_end() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let mut grants = host(&arbiter, 0, Mode::Grants, 16);
    let mut frames = host(&arbiter, 0, Mode::Frames, 16);
    grants.remote.client.send(request(0)).unwrap();
    (0..16).for_each(|count| frames.send_frame(count, 0, LEN).unwrap());
    for ends in [&mut grants, &mut frames] {
        assert!(ends.attend() && ends.remote.arm() && !is_readable(&ends.remote));
    }
    run_out(&mut arbiter, 0, &mut Copier::default());
    for ends in [&mut grants, &mut frames] {
        eventually("the guest is woken", || is_readable(&ends.remote));
        assert!(!ends.remote.arm());
    }

    assert_eq!(replies(&mut grants.remote.client).len(), 1);
    assert!(grants.remote.arm());
    drop(grants.guest);
    assert!(is_readable(&grants.remote) && !grants.remote.client.wait(Duration::MAX));
    assert_eq!(
        grants.remote.client.send(request(0)),
        Err(SendError::Closed)
    );

    drop(arbiter);
    eventually("the other is woken", || is_readable(&frames.remote));
    assert!(!frames.remote.client.wait(Duration::MAX));
}

#[test]
fn a_grant_is_charged_with_the_overhead_and_refused_if_it_is_too_long() {
    let atm = Overhead {
        bytes: -4,
        min_frame: 0,
        cells: Cells::Atm,
    };
    for overhead in [Overhead::NONE, Overhead::ETHERNET, atm] {
        let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
        let mut ends = host_charged(&arbiter, 0, (Mode::Grants, 1024), overhead);
        let requests = (1..=MAX_LEN + 1).map(|len| Request::new(len, len).unwrap());
        ends.remote.client.send_batch(requests).unwrap();
        ends.attend();
        run_out(&mut arbiter, 0, &mut ());
        let replies = replies(&mut ends.remote.client);
        assert_eq!(replies.iter().flatten().count(), MAX_LEN as usize);
        for reply in replies {
            match reply {
                Ok(grant) => assert_eq!(grant.len, overhead.charge(grant.handle.max(14))),
                Err(drop) => assert_eq!((drop.handle, drop.cause), (MAX_LEN + 1, Cause::Invalid)),
            }
        }
    }
}

#[test]
fn clients_of_one_class_that_take_turns_each_get_their_own_grants_in_order() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let mut all = Vec::from_iter((0..3).map(|_| (host(&arbiter, 0, Mode::Grants, 64), 0, 0)));
    let (mut rng, mut now) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let index = rng.usize(..3);
        let (ends, sent, _) = &mut all[index];
        let requests =
            (*sent..*sent + rng.u32(..20)).map(|count| request(count << 2 | index as u32));
        *sent += (ends.remote.client.send_batch(requests)).map_or(0, |one| one.accepted as u32);
        ends.attend();
        now += rng.choice([US, 5 * US, 1500 * US]).unwrap();
        arbiter.scan(Nanos(now), &mut ());
        for (index, (ends, _, granted)) in all.iter_mut().enumerate() {
            for reply in replies(&mut ends.remote.client) {
                assert_eq!(reply.unwrap().handle, *granted << 2 | index as u32);
                *granted += 1;
            }
        }
    }
    assert!(
        all.iter()
            .all(|(_, sent, granted)| *granted > 10_000 && sent - granted <= 128)
    );
}

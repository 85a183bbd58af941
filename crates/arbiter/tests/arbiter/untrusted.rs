//! Guests that break the rules, in virtual time.

use std::os::fd::AsFd;
use std::sync::Arc;

use fairwire_arbiter::guest::{Mode, Remote, Shape};
use fairwire_arbiter::sched::{Cause, ClassId, Overhead, Queue};
use fairwire_mailbox::Memory;
use rustix::fs::{FallocateFlags, fallocate, ftruncate};
use rustix::io::Errno;

use crate::guests::{Copier, MAX_LEN, View, host, sockets};
use crate::*;

/// Where the mailbox of requests starts in a guest's memory.
const MAILBOX: usize = 128;
const HOLE: FallocateFlags = FallocateFlags::PUNCH_HOLE.union(FallocateFlags::KEEP_SIZE);

/// A request as it lies in a slot.
fn slot(handle: u64, len: u64, class: u64) -> [u8; 8] {
    (handle | len << 23 | class << 43).to_ne_bytes()
}

/// Overwrites a stretch of memory with noise, zeros, ones, or requests that are nearly right.
fn scribble(memory: &mut View, rng: &mut fastrand::Rng) {
    let (start, kind) = (rng.usize(..200), rng.u8(..5));
    let word = |_| match kind {
        0 => rng.u64(..).to_ne_bytes(),
        1 => [0; 8],
        2 => [0xff; 8],
        _ => slot(rng.u64(..80), rng.u64(..1200), rng.u64(..3)),
    };
    memory.write(&Vec::from_iter((0..300).flat_map(word)), 8 * start);
}

#[test]
fn random_bytes_get_a_guest_no_other_class_and_no_more_than_its_share() {
    const MICROS: u64 = 10_000;
    for seed in 0..8 {
        let mut tree = link(&[1, 1]);
        if seed & 2 != 0 {
            tree.classes[1].queue = Queue::FlowCodel;
        }
        let mut arbiter = Arbiter::new(&tree).unwrap();
        let mut honest = host(&arbiter, 0, Mode::Grants, 64);
        let mut rogue = host(
            &arbiter,
            1,
            [Mode::Frames, Mode::Grants][seed as usize % 2],
            64,
        );
        let (mut rng, mut sink) = (fastrand::Rng::with_seed(seed), Copier::default());
        let mut granted = 0;
        for now in (0..MICROS).step_by(5) {
            scribble(&mut rogue.memory, &mut rng);
            rogue.guest.answer();
            fill(&mut honest.remote.client, 7);
            honest.attend();
            arbiter.scan(Nanos(now * US), &mut sink);
            for reply in replies(&mut honest.remote.client) {
                assert_eq!(reply.map(|grant| (grant.handle, grant.len)), Ok((7, LEN)));
                granted += 1;
            }
        }
        assert!(granted > MICROS * 49 / 100, "seed {seed}: {granted}");

        let grants = sink
            .replied
            .iter()
            .flatten()
            .map(|one| (one.class.0, one.len));
        let frames = sink.record.iter().flatten().map(|one| {
            assert_eq!(one.len as usize, sink.copies[one.handle as usize].len());
            (one.class.0, one.len)
        });
        let (own, others): (Vec<_>, Vec<_>) = grants.chain(frames).partition(|one| one.0 == 1);
        assert_eq!(others.len() as u64, granted, "seed {seed}");
        assert!(own.len() > 100 && own.iter().all(|one| (14..=MAX_LEN).contains(&one.1)));

        let lease = rogue.guest.lease();
        drop(rogue.guest);
        run_out(&mut arbiter, MICROS * US, &mut sink);
        arbiter.scan(Nanos(u64::MAX / 2), &mut sink);
        assert!(lease.is_over(), "seed {seed}");
    }
}

#[test]
fn a_frame_is_what_it_was_when_it_was_charged() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let (mut ends, mut sink) = (host(&arbiter, 0, Mode::Frames, 16), Copier::default());
    (0..4).for_each(|count| ends.send_frame(count, 1, 20).unwrap());
    ends.attend();
    arbiter.scan(Nanos(0), &mut sink);
    assert_eq!(arbiter.queued(), 3);

    ends.buffers.as_mut().unwrap().get_mut(3).unwrap().fill(2);
    ends.memory.write(&slot(3, 1000, 0), MAILBOX + 3 * 8);
    run_out(&mut arbiter, 0, &mut sink);
    assert_eq!(sink.copies, [[1; 20]; 4]);
    assert!(sink.record.iter().map(|one| one.unwrap().len).eq([20; 4]));
}

#[test]
fn a_frame_outside_the_buffers_is_dropped_and_reported() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let (mut ends, mut sink) = (host(&arbiter, 0, Mode::Frames, 16), Copier::default());
    let frames = [(16, 100), (15, MAX_LEN + 1), (0, 13), (15, MAX_LEN)];
    let requests = frames.map(|(buffer, len)| Request::new(buffer, len).unwrap());
    ends.remote.client.send_batch(requests).unwrap();
    ends.attend();
    run_out(&mut arbiter, 0, &mut sink);
    assert_eq!((sink.copies.len(), sink.record.len()), (1, 1));
    let causes = sink.replied.iter().map(|reply| reply.unwrap_err().cause);
    assert!(causes.eq([Cause::Invalid; 3]));
    assert_eq!(ends.remote.client.send(request(0)).unwrap().dropped, 3);
}

#[test]
fn a_guest_can_neither_resize_its_memory_nor_take_its_pages_away() {
    let arbiter = Arbiter::new(&link(&[1])).unwrap();
    let file = host(&arbiter, 0, Mode::Frames, 16).file;
    let tries = [
        ftruncate(&file, 0),
        ftruncate(&file, 1 << 30),
        fallocate(&file, HOLE, 0, 4096),
    ];
    assert_eq!(tries, [Err(Errno::PERM); 3]);
}

#[test]
fn memory_that_has_a_hole_or_could_get_one_is_refused() {
    let arbiter = Arbiter::new(&link(&[1])).unwrap();
    let (clients, class) = (arbiter.clients(), ClassId(0));
    for (has_hole, is_sealed) in [(false, false), (true, true), (false, true)] {
        let shape = Shape::new(Mode::Frames, 16, MAX_LEN).unwrap();
        let invitation = clients.invite(class, shape).unwrap();
        let offer = invitation.offer();
        let _memory = View::of(&offer);
        if has_hole {
            fallocate(&offer.file, HOLE, 0, shape.bytes() as u64 + (2 << 20)).unwrap();
        }
        if is_sealed {
            Memory::seal(offer.file.as_fd()).unwrap();
        }
        let hosted = clients.host(invitation, class, Overhead::NONE, sockets().0);
        assert_eq!(hosted.is_ok(), is_sealed && !has_hole);
    }
}

#[test]
fn the_arbiter_never_holds_a_guest_s_socket() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let (clients, (near, far)) = (arbiter.clients(), sockets());
    let shape = Shape::new(Mode::Grants, 16, MAX_LEN).unwrap();
    let invitation = clients.invite(ClassId(0), shape).unwrap();
    let (mut remote, _) = Remote::attach(&invitation.offer(), far).unwrap();
    let socket = Arc::downgrade(&near);
    let guest = (clients.host(invitation, ClassId(0), Overhead::NONE, near)).unwrap();
    fill(&mut remote.client, 0);
    guest.answer();
    arbiter.scan(Nanos(0), &mut ());
    assert!(arbiter.queued() > 0);
    drop(guest);
    assert!(socket.upgrade().is_none());
}

#[test]
fn a_guest_that_stops_reading_holds_up_only_itself_and_loses_nothing() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let mut stopped = host(&arbiter, 0, Mode::Grants, 16);
    let mut other = join(&arbiter, Options::class(ClassId(0)));
    let (mut record, mut sent) = (Record::new(), 0);
    for now in 0..10_000 {
        sent += fill(&mut stopped.remote.client, 1);
        stopped.attend();
        fill(&mut other, 2);
        arbiter.scan(Nanos(now * US), &mut record);
    }
    assert!(sent <= 16 * 4 && record.len() >= 10_000 - sent);

    for now in 10_000..20_000 {
        sent -= replies(&mut stopped.remote.client).len();
        stopped.attend();
        arbiter.scan(Nanos(now * US), &mut record);
    }
    assert_eq!(sent, 0);
}

#[test]
fn a_guest_that_has_gone_cannot_write_on_and_its_memory_is_let_go() {
    for (is_expelled, frames) in [(false, 16), (true, 0)] {
        let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
        let (mut ends, mut sink) = (host(&arbiter, 0, Mode::Frames, 16), Copier::default());
        let lease = ends.guest.lease();
        match is_expelled {
            true => ends.guest.expel(),
            false => drop(ends.guest),
        }
        assert!(!lease.is_over());
        for now in 0..100 {
            ends.memory.write(&slot(0, 125, 0).repeat(16), MAILBOX);
            arbiter.scan(Nanos(now * US), &mut sink);
        }
        assert!(lease.is_over());
        assert_eq!(sink.record.len(), frames);
    }
}

#[test]
fn a_scan_reads_a_bounded_part_of_a_flood_and_every_guest_has_its_turn() {
    let mut arbiter = Arbiter::new(&link(&[1, 1])).unwrap();
    let mut rogues = Vec::from_iter((0..20).map(|_| host(&arbiter, 1, Mode::Grants, 4096)));
    let mut honest = host(&arbiter, 0, Mode::Grants, 16);
    // Requests that are dropped at once, and room for all the replies.
    let flood = [slot(0, 5000, 0).repeat(4096), vec![0; 8 * 8192]].concat();
    let mut granted = 0;
    for now in 0..100 {
        for rogue in &mut rogues {
            rogue.memory.write(&flood, MAILBOX);
            rogue.guest.answer();
        }
        fill(&mut honest.remote.client, 0);
        honest.attend();
        let scan = arbiter.scan(Nanos(now * 100 * US), &mut ());
        assert_eq!(scan.collected, 8192);
        assert_eq!(arbiter.next_departure(), Some(Nanos(now * 100 * US)));
        granted += replies(&mut honest.remote.client).len();
    }
    assert!(granted >= 8 * 16, "{granted}");
}

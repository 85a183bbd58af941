//! What the lane adds to the scheduler: policing, cutting, marking, pausing and counting.

use fairwire_buffer::{Capacity, Checksum, Offload, Pool, Segmentation};
use fairwire_config::{Config, Direction};
use fairwire_daemon::lane::{MAILBOX, Outlet};
use fairwire_packet::{FlowHasher, checksum};
use fairwire_port::{MemoryPort, Port};
use fairwire_sched::Nanos;

use crate::link::*;
use crate::rates::{accept, lane};

const GIGABIT: &str = "[link]\nrate = '1gbit'\n";

fn arp() -> Vec<u8> {
    [&[0xff; 12][..], &[0x08, 0x06], &[0; 46]].concat()
}

#[test]
fn control_traffic_goes_first_up_to_its_cap_and_then_like_any_other() {
    let urgent = class("a", 1, "priority = 0\nmin = '10mbit'");
    let mut link = Link::new(&format!("[link]\nrate = '10mbit'\n{urgent}"));
    (0..50).for_each(|_| link.offer(0, &udp(1, 1514)));
    link.offer(1, &arp());
    assert_eq!(link.sent()[1].bytes, arp());

    let mut link = Link::new("[link]\nrate = '10mbit'");
    link.flood(&[arp()], 5e6, 0..2 * SECOND);
    let control = &link.config.policy(Direction::Down).control;
    let cap = control.rate.bits_per_second() as f64 / 8.0 * 2.0 + f64::from(control.burst);
    let (express, other) = (link.counters("(control)"), link.counters("default"));
    assert_near(express.bytes as f64, cap, 0.02);
    assert_near((express.bytes + other.bytes) as f64, 5e6 / 4.0, 0.001);
}

#[test]
fn the_control_cap_is_shared_by_all_intakes() {
    let control = Config::parse(GIGABIT)
        .unwrap()
        .policy(Direction::Down)
        .control;
    let (mut outlet, _pool) = lane(GIGABIT);
    for _ in 0..3 {
        let mut intake = outlet.intake().unwrap();
        accept(&mut intake, SECOND, &arp(), control.burst as usize / 84);
        outlet.scan_with(Nanos(SECOND), &mut intake, 0);
    }
    outlet.close();
    assert_eq!(
        outlet.counters(control.class).drops,
        u64::from(control.burst / 84)
    );
}

#[test]
fn a_piece_lasts_100_microseconds_at_the_tightest_maximum_above_its_class() {
    let site = "[[class]]\nname = 'site'\nmax = '500mbit'\n";
    let leaf = class("a", 1, "parent = 'site'\nmax = '2gbit'");
    let mut link = Link::new(&format!("[link]\nrate = '10gbit'\n{site}{leaf}"));
    let (frame, offload) = merged_tcp(&noise(9 * SEGMENT));
    let offload = Offload {
        ecn: true,
        ..offload
    };
    link.offer_offloaded(0, &frame, offload);

    // 100 µs at 500 Mbit/s is 6,250 bytes: four segments.
    let sent = link.sent();
    let charges: Vec<u32> = sent.iter().map(|piece| piece.charged).collect();
    assert_eq!(charges, [4 * 1538, 4 * 1538, 1538]);
    assert_eq!(sent[0].offload, offload);
    assert_eq!(sent[1].offload.segmentation, offload.segmentation);
    assert!(!sent[1].offload.ecn);
    assert_eq!(sent[2].offload.segmentation, None);

    // The card's share of the work gives the segment that a complete cut gives.
    let mut finished = sent[2].bytes.clone();
    assert!(checksum::finish(&mut finished, 34, 16));
    let complete = Offload {
        checksum: None,
        ..offload
    };
    link.offer_offloaded(SECOND, &frame, complete);
    assert_eq!(link.sent()[5].bytes, finished);
}

#[test]
fn a_tunnels_frame_is_cut_into_finished_segments_at_any_rate() {
    let (inner, offload) = merged_tcp(&noise(10 * SEGMENT));
    let vxlan = [&[8, 0, 0, 0, 0, 0, 1, 0][..], &inner].concat();
    let frame = udp_to("10.0.0.1:4789").payload(&vxlan).build();
    let checksum = Some(Checksum {
        start: 50 + 34,
        offset: 16,
    });
    let mut link = Link::new("[link]\nrate = '100gbit'");
    link.offer_offloaded(
        0,
        &frame,
        Offload {
            checksum,
            ..offload
        },
    );
    let (sent, mut payload) = (link.sent(), Vec::<u8>::new());
    assert_eq!(sent.len(), 10);
    for piece in sent {
        assert_eq!(piece.charged, 1538 + 50);
        // The builder gives the lengths and checksum that the outer UDP header should have.
        let rebuilt = udp_to("10.0.0.1:4789").payload(&piece.bytes[42..]).build();
        assert_eq!(piece.bytes[34..], rebuilt[34..]);
        assert_eq!(piece.bytes[16..18], rebuilt[16..18]);
        payload.extend(&piece.bytes[piece.bytes.len() - SEGMENT..]);
    }
    assert_eq!(payload, noise(10 * SEGMENT));
}

#[test]
fn merged_datagrams_are_cut_apart() {
    let offload = Offload {
        segmentation: Some(Segmentation::Udp),
        segment_size: 1200,
        ..Offload::default()
    };
    let mut link = Link::new("[link]\nrate = '10mbit'");
    link.offer_offloaded(0, &udp(1, 42 + 2405), offload);
    let charges: Vec<u32> = link.sent().iter().map(|piece| piece.charged).collect();
    assert_eq!(charges, [1266, 1266, 84]);
}

#[test]
fn a_frame_stays_whole_when_the_pool_has_no_room_for_its_pieces() {
    let config = Config::parse("[link]\nrate = '10mbit'").unwrap();
    let (frames, bytes) = (10, 1 << 20);
    let pool = Pool::new(Capacity { frames, bytes }).unwrap();
    let policy = config.policy(Direction::Down);
    let mut outlet = Outlet::new(policy, &pool, FlowHasher::new(1)).unwrap();
    let mut intake = outlet.intake().unwrap();
    let (bytes, offload) = merged_tcp(&noise(20 * SEGMENT));
    let mut frame = intake.cache().copy(&bytes).unwrap();
    frame.set_offload(offload);
    let mut hoard: Vec<_> = std::iter::from_fn(|| intake.cache().alloc(1514)).collect();
    hoard.truncate(hoard.len() - 5);

    intake.accept(Nanos(0), &mut vec![frame]);
    assert_eq!(outlet.scan_with(Nanos(0), &mut intake, 64), 1);
    assert_eq!(outlet.ready()[0][..], bytes);
    assert_eq!(outlet.totals().bytes, 20 * 1538);
}

#[test]
fn senders_that_take_ecn_get_marks_and_the_others_drops() {
    for ecn in [0, 2] {
        let mut link = Link::new("[link]\nrate = '10mbit'");
        let frame = |ecn| udp_to("10.0.0.1:1").ecn(ecn).len(1514).build();
        link.flood(&[frame(ecn)], 11e6, 0..2 * SECOND);
        let counters = link.counters("default");
        let marked = link.sent().iter().filter(|sent| sent.bytes != frame(ecn));
        assert!(marked.clone().all(|sent| sent.bytes == frame(3)));
        assert_eq!(counters.marks, marked.count() as u64);
        assert_eq!(
            (counters.marks > 0, counters.drops > 0),
            (ecn > 0, ecn == 0)
        );
    }
}

#[test]
fn nothing_more_is_released_while_the_port_refuses() {
    let (mut outlet, pool) = lane(GIGABIT);
    let mut intake = outlet.intake().unwrap();
    let (near, far) = MemoryPort::pair(1, 4).unwrap();
    (100..130).for_each(|len| accept(&mut intake, 0, &udp(1, len), 1));
    outlet.scan_with(Nanos(0), &mut intake, 0);

    assert_eq!(outlet.scan(Nanos(MILLISECOND), 10), 10);
    assert_eq!(outlet.send(&near, 0).unwrap(), 4);
    assert_eq!(outlet.scan(Nanos(MILLISECOND), 10), 0);
    assert_eq!((outlet.ready().len(), outlet.queued()), (6, 20));

    let mut arrived = Vec::new();
    while far.receive(0, &mut pool.cache(), &mut arrived, 64).unwrap() > 0 {
        outlet.scan(Nanos(MILLISECOND), 10);
        outlet.send(&near, 0).unwrap();
    }
    assert!(arrived.iter().map(|frame| frame.len()).eq(100..130));
}

#[test]
fn a_full_mailbox_keeps_the_rest_waiting_in_order() {
    let (mut outlet, _pool) = lane("[link]\nrate = '100gbit'");
    let mut intake = outlet.intake().unwrap();
    accept(&mut intake, 0, &udp(1, 100), MAILBOX);
    accept(&mut intake, 0, &udp(1, 200), 100);
    assert!(!intake.post());
    assert!(intake.waiting() >= 100);
    outlet.scan_with(Nanos(0), &mut intake, 0);
    assert_eq!(outlet.scan(Nanos(MILLISECOND), usize::MAX), MAILBOX + 100);
    assert!(outlet.ready().is_sorted_by_key(|frame| frame.len()));
}

#[test]
fn every_frame_is_sent_or_dropped_and_every_buffer_comes_back() {
    let mut random = fastrand::Rng::with_seed(3);
    let limited = class("a", 1, "queue = 'fifo'\nlimit = 5");
    let (mut outlet, pool) = lane(&format!("[link]\nrate = '20mbit'\n{limited}"));
    let mut intakes = [outlet.intake().unwrap(), outlet.intake().unwrap()];
    let (mut offered, mut left) = (0, Vec::new());
    for now in (0..3000).map(|step| step * MILLISECOND / 4) {
        let mut frame = udp(random.u16(1..4), random.usize(60..1515));
        frame[random.usize(..60)] = random.u8(..);
        frame.truncate(random.usize(..3000));
        let (intake, copies) = (&mut intakes[random.usize(..2)], random.usize(..5));
        accept(intake, now, &frame, copies);
        offered += copies as u64;
        match random.u8(..3) {
            0 => assert!(intake.post()),
            1 => _ = outlet.scan_with(Nanos(now), intake, random.usize(..8)),
            _ => outlet.take(&mut left),
        }
    }
    assert!(intakes.iter_mut().all(|intake| intake.post()));
    outlet.take(&mut left);
    outlet.close();
    let totals = outlet.totals();
    assert_eq!(totals.packets, left.len() as u64);
    assert_eq!(totals.packets + totals.drops, offered);

    accept(&mut intakes[0], SECOND, &arp(), 1);
    drop((outlet, intakes, left));
    assert_eq!(pool.in_use(), 0);
}

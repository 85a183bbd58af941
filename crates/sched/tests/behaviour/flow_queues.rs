//! Flow queues and CoDel inside a class.

use fairwire_sched::{Cause, ClassId, Kind, Queue, Tree};

use crate::link::{FRAME, Link, MS, SECOND, assert_near, flat};

const CLASS: ClassId = ClassId(0);

fn codel(bits: u64) -> Tree {
    let mut tree = flat(Kind::QfqPlus, bits, &[1]);
    tree.classes[0].queue = Queue::FlowCodel;
    tree
}

#[test]
fn a_sparse_flow_waits_for_one_packet() {
    let mut link = Link::new(&codel(100_000_000));
    (0..2000).for_each(|n| link.offer_flow(CLASS, FRAME, n % 4, true));
    for ping in 1..50 {
        link.run_until(ping * 3 * MS);
        link.offer_flow(CLASS, 100, 99, false);
        assert_eq!(link.step(u64::MAX).unwrap().len, 100);
    }
}

#[test]
fn flows_share_by_bytes() {
    let mut link = Link::new(&codel(1_000_000_000));
    (0..30_000).for_each(|_| link.offer_flow(CLASS, 100, 1, true));
    (0..3_000).for_each(|_| link.offer_flow(CLASS, 1000, 2, true));
    link.run_until(40 * MS);
    let count = |len| link.sent.iter().filter(|packet| packet.len == len).count() as f64;
    assert_near(count(100), 10.0 * count(1000), 0.005);
}

#[test]
fn a_flow_that_keeps_coming_back_as_new_starves_nobody() {
    let mut link = Link::new(&codel(1_000_000_000));
    (0..200).for_each(|_| link.offer_flow(CLASS, FRAME, 1, true));
    link.offer_flow(CLASS, 1000, 2, true);
    for _ in 0..300 {
        if link.step(u64::MAX).unwrap().len == 1000 {
            link.offer_flow(CLASS, 1000, 2, true);
        }
    }
    assert!(
        link.sent
            .iter()
            .filter(|packet| packet.len == FRAME)
            .count()
            > 100
    );
}

/// The first signal comes an interval after the delay passes the target, and the nth gap is the
/// interval over the root of n.
#[test]
fn signals_follow_the_control_law() {
    for ecn in [false, true] {
        let mut link = Link::new(&codel(100_000_000));
        (0..10_000).for_each(|_| link.offer_flow(CLASS, FRAME, 1, ecn));
        let mut signals = Vec::new();
        while let Some(packet) = link.step(SECOND) {
            if packet.marked || link.dropped.len() > signals.len() {
                signals.push(link.now as f64);
            }
        }
        assert_eq!(link.dropped.is_empty(), ecn);
        assert!(
            link.dropped
                .iter()
                .all(|packet| packet.cause == Cause::Codel)
        );
        assert!(signals.len() > 20);
        let mut expected = 105e6;
        for (count, signal) in (1..).zip(signals) {
            assert_near(signal, expected, 0.003);
            expected += 100e6 / f64::from(count).sqrt();
        }
    }
}

/// How many packets are dropped while `queued` of them stand in the class.
fn drops_from_standing_queue(bits: u64, len: u32, queued: usize) -> usize {
    let mut link = Link::new(&codel(bits));
    link.offer(CLASS, len, queued);
    link.saturate(5000);
    link.dropped.len()
}

#[test]
fn a_queue_under_the_target_is_left_alone() {
    assert_eq!(drops_from_standing_queue(100_000_000, FRAME, 38), 0);
    assert!(drops_from_standing_queue(100_000_000, FRAME, 50) > 0);
}

#[test]
fn the_target_stretches_on_a_slow_link() {
    // At 1 Mbit/s these packets last 0.8 ms, and the target is 18.5 ms.
    assert_eq!(drops_from_standing_queue(1_000_000, 100, 22), 0);
    assert!(drops_from_standing_queue(1_000_000, 100, 28) > 0);
}

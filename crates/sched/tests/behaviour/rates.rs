//! The link's clock, a class's maximum and the policer.

use fairwire_sched::{Class, ClassId, Kind, Nanos, Policer, Tree};

use crate::link::{FRAME, Link, MS, SECOND, assert_near, flat, rate};

/// Three trees that hold class 0 or its child to `bits`: by the link, itself or its parent.
fn limited(bits: u64) -> [(Tree, ClassId); 3] {
    let mut own = flat(Kind::QfqPlus, 4 * bits, &[1]);
    own.classes[0].max = Some(rate(bits));
    let mut nested = own.clone();
    let child = nested.add(Class {
        parent: Some(ClassId(0)),
        ..Class::default()
    });
    [
        (flat(Kind::QfqPlus, bits, &[1]), ClassId(0)),
        (own, ClassId(0)),
        (nested, child),
    ]
}

#[test]
fn every_rate_is_met_at_any_time_of_day() {
    for bits in [
        64_000,
        10_000_001,
        10_000_000_000,
        100_000_000_000,
        400_000_000_000,
    ] {
        for (tree, class) in limited(bits) {
            let mut link = Link::new(&tree);
            let start = 1 << 63;
            link.now = start;
            link.offer(class, 84, 2);
            let bytes = link.saturate(300_000)[class.index()];
            assert_near(
                bytes as f64 * 8e9 / (link.now - start) as f64,
                bits as f64,
                0.001,
            );
        }
    }
}

#[test]
fn a_burst_after_idling_is_paced_from_its_first_packet() {
    for (tree, class) in limited(500_000) {
        let mut link = Link::new(&tree);
        link.offer(class, 1500, 1);
        link.run_until(60 * SECOND);
        link.offer(class, 1500, 21);
        link.finish();
        assert_near((link.sent[21].at.0 - 60 * SECOND) as f64, 480e6, 0.001);
    }
}

#[test]
fn a_late_caller_loses_nothing_and_a_very_late_one_gets_a_bounded_burst() {
    for (tree, class) in limited(1_000_000_000) {
        let mut link = Link::new(&tree);
        link.offer(class, FRAME, 100_000);
        while link.now < SECOND {
            link.now = link.scheduler.next_departure().unwrap().0 + MS;
            link.wake(usize::MAX);
        }
        assert_near(
            link.sent.len() as f64 * f64::from(FRAME) * 8e9 / link.now as f64,
            1e9,
            0.001,
        );

        link.now += SECOND;
        let burst = link.wake(usize::MAX) as u64 * u64::from(FRAME) * 8;
        assert!((4 * MS..7 * MS).contains(&burst), "{burst} ns at once");
    }
}

#[test]
fn a_policer_admits_its_burst_and_then_its_rate() {
    let mut policer = Policer::new(rate(8_000), 300);
    let mut admitted = |now| (0..10).filter(|_| policer.admit(Nanos(now), 100)).count();
    assert_eq!(
        [0, 50 * MS, 100 * MS, 10 * SECOND].map(&mut admitted),
        [3, 0, 1, 3]
    );
}

//! What still holds while packets pass a band's algorithm by, and what a burst adds.

use fairwire_sched::{Cause, Class, ClassId, Kind, Queue, Tree};

use crate::link::{FRAME, Link, MS, SECOND, assert_near, flat, rate, weighted};

const GBIT: u64 = 1_000_000_000;

/// Leaves 1 and 2, of weights 1 and 10, below one parent.
fn site(kind: Kind, bits: u64) -> Tree {
    let mut tree = flat(kind, bits, &[1]);
    for weight in [1, 10] {
        tree.add(Class {
            parent: Some(ClassId(0)),
            ..weighted(weight)
        });
    }
    tree
}

/// How many small packets of the light class leave ahead of one of the heavy class behind them.
fn ahead(tree: &Tree) -> usize {
    let mut link = Link::new(tree);
    link.offer(ClassId(1), 100, 1000);
    link.offer(ClassId(2), 100, 1);
    link.finish();
    let light = link.sent.iter().filter(|it| it.class == ClassId(1));
    assert!(light.map(|it| it.handle).eq(0..1000));
    link.sent.iter().position(|it| it.handle == 1000).unwrap()
}

#[test]
fn a_bypass_holds_eight_full_frames_and_lasts_a_tenth_of_a_millisecond() {
    // The light class may have one turn besides.
    let within = |least: usize| least..=least + 15;
    assert!(within(123).contains(&ahead(&site(Kind::QfqPlus, 100 * GBIT))));
    assert!(within(25).contains(&ahead(&site(Kind::Drr, GBIT / 5))));
    assert!(ahead(&site(Kind::Wf2qPlus, 100 * GBIT)) <= 1);
}

#[test]
fn a_standing_queue_that_would_fit_in_it_is_still_shared_by_weight() {
    let mut link = Link::new(&site(Kind::QfqPlus, GBIT));
    link.offer(ClassId(1), 500, 3);
    link.offer(ClassId(2), 500, 3);
    let bytes = link.saturate(50_000);
    assert_near(bytes[2] as f64 / bytes[1] as f64, 10.0, 0.01);
}

#[test]
fn a_better_priority_goes_ahead_of_it() {
    let mut tree = site(Kind::QfqPlus, GBIT);
    tree.classes[2].priority = 0;
    assert_eq!(ahead(&tree), 0);
}

#[test]
fn its_packets_count_towards_a_backlog_and_a_limit_and_come_back_from_a_drain() {
    for limit in [1, 2, 50, 300] {
        let mut tree = site(Kind::QfqPlus, GBIT);
        tree.classes[1].queue = Queue::Fifo { limit };
        let mut link = Link::new(&tree);
        link.offer(ClassId(1), 10, 400);
        link.offer(ClassId(2), 10, 1);
        assert_eq!(link.scheduler.backlog(ClassId(1)), limit);
        assert!(link.dropped.iter().all(|it| it.cause == Cause::Limit));
        let mut back = Vec::new();
        link.scheduler.drain(|it| back.push((it.handle, it.class)));
        back.sort_unstable();
        let kept = (0..limit as usize).map(|handle| (handle, ClassId(1)));
        assert!(back.into_iter().eq(kept.chain([(400, ClassId(2))])));
    }
}

#[test]
fn a_flood_cannot_keep_a_small_pool_in_it() {
    let mut tree = site(Kind::QfqPlus, GBIT);
    tree.limits.packets = 40;
    let mut link = Link::new(&tree);
    link.offer(ClassId(1), 100, 100);
    link.offer(ClassId(2), 100, 5);
    assert_eq!(link.scheduler.backlog(ClassId(2)), 5);
}

#[test]
fn an_idle_class_saves_up_its_burst_and_no_more() {
    let mut tree = site(Kind::QfqPlus, GBIT);
    (tree.classes[1].max, tree.classes[1].max_burst) = (Some(rate(1_000_000)), 50 * FRAME);
    let mut link = Link::new(&tree);
    for start in [10 * SECOND, 30 * SECOND] {
        link.run_until(start);
        link.sent.clear();
        link.offer(ClassId(1), FRAME, 150);
        link.run_until(start + MS);
        assert_eq!(link.sent.len(), 51);
        link.run_until(start + 5 * SECOND);
        let took = link.sent[149].at.0 - start;
        assert_near(took as f64, 99.0 * 8000.0 * f64::from(FRAME), 0.001);
    }
}

#[test]
fn a_minimums_burst_goes_ahead_of_a_better_priority() {
    let mut tree = site(Kind::QfqPlus, GBIT);
    (tree.classes[1].min, tree.classes[1].min_burst) = (Some(rate(1_000_000)), 50 * FRAME);
    tree.classes[2].priority = 0;
    let mut link = Link::new(&tree);
    link.run_until(SECOND);
    link.offer(ClassId(2), FRAME, 500);
    link.offer(ClassId(1), FRAME, 500);
    link.run_until(SECOND + 2 * MS);
    let first = link.sent.iter().filter(|it| it.class == ClassId(1));
    assert_eq!(first.count(), 51);
}

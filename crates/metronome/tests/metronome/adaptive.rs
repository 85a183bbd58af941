//! What the default adds to the paper, in virtual time.

use std::iter;

use fairwire_metronome::control::{Cadence, Controller, Overshoot, Plan, Ring, Turn};
use fairwire_metronome::{Polled, Wait};

use crate::world::{MS, US, World, assert_near, mean, poisson, steady};

fn adaptive(latency: u64) -> World {
    World::new(Wait::Adaptive, latency, 1)
}

#[test]
fn the_measured_vacation_meets_the_target_whatever_sleeps_overshoot_by() {
    for target in [20 * US, 50 * US, 400 * US] {
        for lateness in [0, 6 * US, 15 * US] {
            for gap in [67, 1000] {
                let outcome = World {
                    lateness,
                    ..adaptive(target)
                }
                .run(poisson(gap), 30 * MS);
                assert_near(mean(&outcome.vacations[10..]), target as f64, 0.02);
            }
        }
    }
}

#[test]
fn an_idle_queue_is_never_woken() {
    assert_eq!(adaptive(100 * US).run(iter::empty(), 1000 * MS).wakes, 1);
}

#[test]
fn a_queue_with_no_wake_up_is_still_polled() {
    let world = World {
        ring: Ring::default(),
        ..adaptive(100 * US)
    };
    assert_near(
        mean(&world.run(iter::empty(), 100 * MS).vacations),
        100_000.0,
        0.01,
    );
}

#[test]
fn a_rare_packet_costs_one_wake_up_and_waits_for_nothing_else() {
    for gap in [60 * US, 100 * US, 130 * US, 10 * MS] {
        let outcome = adaptive(100 * US).run(steady(gap), 1000 * gap);
        assert_near(outcome.wakes as f64, 1000.0, 0.01);
        assert_near(mean(&outcome.delays), 6000.0, 0.05);
    }
}

#[test]
fn a_reply_soon_after_a_request_is_not_held_back() {
    let exchanges = steady(MS).flat_map(|at| [at, at + 15 * US, at + 30 * US]);
    let outcome = adaptive(100 * US).run(exchanges, 100 * MS);
    assert!(outcome.delays.iter().all(|&delay| delay <= 9 * US));
}

#[test]
fn blocking_resumes_when_the_load_falls() {
    let arrivals = steady(100).take(100_000).chain(steady(100 * US).skip(100));
    let delays = adaptive(100 * US).run(arrivals, 30 * MS).delays;
    assert_near(mean(&delays[1000..100_000]), 50_000.0, 0.05);
    assert_near(mean(&delays[100_020..]), 6000.0, 0.1);
}

#[test]
fn at_any_load_the_papers_rule_needs_more_wake_ups_for_the_same_delay() {
    for gap in [67, 300, 2 * US, 10 * US, 30 * US, 50 * US, 100 * US, MS] {
        let end = (gap * 5000).clamp(20 * MS, 300 * MS);
        let ours = adaptive(100 * US).run(poisson(gap), end);
        let theirs = iter::successors(Some(150 * US), |target| Some(target * 9 / 10))
            .map(|target| World::new(Wait::Metronome, target, 3).run(poisson(gap), end))
            .take(60)
            .find(|theirs| mean(&theirs.delays) <= mean(&ours.delays))
            .unwrap();
        assert!(
            ours.wakes < theirs.wakes,
            "gap {gap}: {} and {}",
            ours.wakes,
            theirs.wakes
        );
    }
}

#[test]
fn a_burst_at_full_rate_fits_the_ring_whatever_the_latency() {
    let lost = |wait, peak_rate, trickle: usize| {
        let ring = Ring {
            capacity: Some(4096),
            peak_rate,
            wakes: true,
        };
        let burst = steady(67).map(|at| 20 * MS + at);
        let arrivals = steady(10 * US).take(trickle).chain(burst);
        World {
            ring,
            ..World::new(wait, 5 * MS, 1)
        }
        .run(arrivals, 40 * MS)
        .lost
    };
    for peak_rate in [None, Some(14_880_000)] {
        assert_eq!(lost(Wait::Adaptive, peak_rate, 0), 0);
        assert_eq!(lost(Wait::Adaptive, peak_rate, 2000), 0);
    }
    assert!(lost(Wait::Metronome, None, 2000) > 0);
}

#[test]
fn a_vacation_shorter_than_a_sleep_is_spun() {
    let outcome = adaptive(3 * US).run(steady(100), 300 * US);
    assert!(outcome.wakes <= 10, "{}", outcome.wakes);
    assert_near(mean(&outcome.vacations[20..]), 3000.0, 0.01);
}

#[test]
fn a_busy_queue_is_not_blocked_on_for_one_empty_vacation_but_is_after_a_lull() {
    let world = adaptive(2 * US);
    let mut controller = Controller::new(&world.settings, 1, world.ring);
    let mut blocks = |now, packets| {
        let turn = Turn {
            start: now,
            end: now,
            polled: Polled::burst(packets, usize::MAX),
            ..Turn::default()
        };
        matches!(controller.plan(&turn), Plan::Block { .. })
    };
    assert!(!(1..=10).any(|turn| blocks(2 * US * turn, 500)));
    assert!(!blocks(22 * US, 0) && !blocks(60 * US, 0) && blocks(70 * US, 0));
}

/// Sleeps for 80 µs after each of these busy periods. Returns each sleep's length, and how many
/// found their timer set.
fn sleeps(busy: impl Iterator<Item = u64>) -> (Vec<u64>, usize) {
    let (mut cadence, mut now, mut next, mut hits) = (Cadence::default(), MS, None, 0);
    let sleep = |busy| {
        now += busy;
        let beat = cadence.beat(now, now + 80 * US);
        assert!(!beat.is_set || next == Some(beat.alarm));
        (next, hits) = (beat.next, hits + usize::from(beat.is_set));
        beat.alarm - std::mem::replace(&mut now, beat.alarm)
    };
    (Vec::from_iter(busy.map(sleep)), hits)
}

#[test]
fn steady_sleeps_find_their_timers_set_and_keep_their_mean_through_stalls() {
    let mut rng = fastrand::Rng::with_seed(1);
    let busy = |turn| {
        if turn % 100 == 0 {
            MS
        } else {
            rng.u64(15 * US..25 * US)
        }
    };
    let (lengths, hits) = sleeps((0..10_000).map(busy));
    assert!(hits > 9800, "{hits}");
    assert_near(mean(&lengths), 80_000.0, 0.01);
}

#[test]
fn no_rhythm_makes_a_sleep_much_longer_or_shorter() {
    let mut rng = fastrand::Rng::with_seed(1);
    for longest in [30 * US, 100 * US, MS] {
        let (lengths, _) = sleeps((0..10_000).map(|_| rng.u64(..longest)));
        assert!(
            lengths
                .iter()
                .all(|length| (40 * US..=90 * US).contains(length))
        );
        assert_near(mean(&lengths), 80_000.0, 0.1);
    }
}

#[test]
fn sleep_is_tried_again_after_a_spell_of_late_wake_ups() {
    let mut overshoot = Overshoot::default();
    (0..100).for_each(|_| overshoot.record(0, 2 * MS));
    let spins = (0..10_000)
        .take_while(|_| overshoot.alarm(0, 20 * US).is_none())
        .count();
    assert!((1..2000).contains(&spins), "{spins}");
}

#[test]
fn no_plan_outlasts_a_deadline_by_more_than_the_latency() {
    let mut rng = fastrand::Rng::with_seed(4);
    for wait in [Wait::Adaptive, Wait::Block, Wait::Busy] {
        let world = World::new(wait, 50 * US, 1);
        let (mut controller, mut now) = (Controller::new(&world.settings, 1, world.ring), MS);
        for _ in 0..10_000 {
            let start = now + rng.u64(..100 * US);
            now = start + rng.u64(..10 * US);
            let deadline = now - 20 * US + rng.u64(..200 * US);
            let polled = Polled {
                packets: rng.usize(..4),
                more: false,
            };
            let turn = Turn {
                start,
                end: now,
                polled,
                deadline: Some(deadline),
                woken: rng.bool(),
            };
            let back = match controller.plan(&turn) {
                Plan::Poll => now,
                Plan::Sleep(due) => due,
                Plan::Block { until, unblocked } => until.unwrap().max(unblocked),
            };
            assert!(back <= deadline.max(now) + 50 * US, "{wait}: {turn:?}");
        }
    }
}

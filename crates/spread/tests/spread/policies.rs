//! Who gets which packet under each policy, and what all of them promise.

use std::collections::HashMap;

use fairwire_spread::{Options, Policy};

use crate::rig::{Rig, options};

#[test]
fn direct_hash_fixes_the_worker_and_keeps_arrival_order() {
    let mut rig = Rig::new(options(Policy::DirectHash, 3));
    rig.send([0, 3, 1, 0, 4, 6, 3]);
    assert_eq!(rig.drain(2), []);
    assert_eq!(rig.drain(1), [1, 4]);
    assert_eq!(rig.drain(0), [0, 3, 0, 6, 3]);
}

#[test]
fn packet_handoff_takes_packets_as_they_came() {
    let mut rig = Rig::new(options(Policy::PacketHandoff, 1));
    rig.send([1, 2, 1, 3, 2]);
    assert_eq!(rig.drain(0), [1, 2, 1, 3, 2]);
}

#[test]
fn packet_handoff_gives_a_packet_to_the_owner_of_its_flow() {
    let mut rig = Rig::new(options(Policy::PacketHandoff, 2));
    rig.send([1, 1, 1, 2, 3, 1]);
    assert_eq!(rig.step(0), [1]);
    assert_eq!(rig.step(1), [2]);
    assert_eq!(rig.step(0), [1, 1], "what was handed over comes first");
    assert_eq!(rig.step(0), [3]);
    assert_eq!(rig.step(1), [1], "and then the flow is anyone's");
}

#[test]
fn last_flow_bundle_keeps_a_bundle_until_it_is_empty() {
    let mut rig = Rig::new(options(Policy::LastFlowBundle, 2));
    rig.send([1, 2, 3, 1, 2]);
    assert_eq!(rig.step(0), [1, 1]);
    rig.send([1, 4]);
    assert_eq!(rig.step(1), [2, 2]);
    assert_eq!(rig.step(0), [1], "a late packet passes an older one");
    assert_eq!(rig.step(0), [3]);
    rig.send([1]);
    assert_eq!(rig.drain(1), [4, 1]);
}

#[test]
fn bounded_bundle_serves_bundles_in_turn() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 1)).warmed();
    rig.send([1, 2].repeat(80));
    rig.send([3]);
    let order = rig.drain(0);
    let turns: Vec<_> = order.chunk_by(u32::eq).map(|t| (t[0], t.len())).collect();
    assert_eq!(
        turns[..3].iter().map(|t| t.0).collect::<Vec<_>>(),
        [1, 2, 3]
    );
    assert!(turns[..2].iter().all(|t| t.1 == 32), "{turns:?}");
    assert!(
        turns[3..].iter().all(|t| t.1 <= 10),
        "heavy by now: {turns:?}"
    );
}

#[test]
fn bounded_bundle_leaves_a_flow_at_home_while_its_worker_keeps_up() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 2)).warmed();
    for _ in 0..10 {
        rig.send([0, 2, 4]);
        assert_eq!(rig.drain(1), []);
        assert_eq!(rig.drain(0), [0, 2, 4]);
    }
}

#[test]
fn bounded_bundle_lends_small_flows_and_keeps_the_large_one() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 2)).warmed();
    rig.send([0; 500]);
    rig.step(0);
    for _ in 0..20 {
        rig.send([2, 4]);
        assert!(rig.step(0).iter().all(|&flow| flow == 0));
        assert_eq!(rig.drain(1), [2, 4]);
    }
}

#[test]
fn bounded_bundle_does_not_wait_for_ever_for_a_borrower() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 2)).warmed();
    rig.send([0; 500]);
    rig.step(0);
    rig.send([2]);
    let place = rig.drain(0).iter().position(|&flow| flow == 2);
    assert!(place.is_some_and(|place| place <= 40), "{place:?}");
}

#[test]
fn bounded_bundle_gives_a_dominant_bundle_every_other_turn_but_no_more() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 2)).warmed();
    rig.send([0; 2600]);
    rig.step(0);
    rig.send((1..=400).map(|flow| 2 * flow));
    let huge = rig.drain(0)[100..700]
        .iter()
        .filter(|&&flow| flow == 0)
        .count();
    assert!((290..=310).contains(&huge), "{huge}");
}

#[test]
fn bounded_bundle_serves_light_bundles_first_but_not_only() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 1)).warmed();
    rig.send([0; 1000]);
    rig.send(1..=1000);
    let order = rig.drain(0);
    let heavy = order[..800].iter().filter(|&&flow| flow == 0).count();
    assert!((9..=100).contains(&heavy), "{heavy}");
}

#[test]
fn bounded_bundle_has_a_busy_worker_help_the_neighbours_of_a_dominant_bundle() {
    let mut rig = Rig::new(options(Policy::BoundedBundle, 2)).warmed();
    rig.send([0; 2500]);
    rig.send([1, 3, 5].repeat(100));
    rig.step(0);
    rig.step(1);
    rig.send([2]);
    assert!(!rig.step(0).contains(&2));
    assert_eq!(rig.step(1), [2]);
}

#[test]
fn a_full_dispatcher_says_so_until_outputs_are_collected() {
    for policy in Policy::ALL {
        let mut rig = Rig::new(Options {
            capacity: 8,
            ..options(policy, 1)
        });
        assert_eq!(rig.send(0..20), 8);
        rig.drain(0);
        assert_eq!(rig.send([1]), 0);
        assert_eq!(rig.dispatcher.collect(drop), 8);
        assert_eq!(rig.dispatcher.outstanding(), 0);
        assert_eq!(rig.send(0..20), 8);
    }
}

/// Steps are whole here, so not even packet-handoff has a race that could reorder.
#[test]
fn any_interleaving_keeps_every_flow_whole_in_order_and_with_one_owner() {
    for (seed, policy) in (0..400).zip(Policy::ALL.into_iter().cycle()) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let workers = rng.usize(1..6);
        let mut rig = Rig::new(Options {
            bundles: 1 << rng.u32(0..6),
            capacity: rng.usize(1..300),
            ..options(policy, workers)
        });
        let mut back = HashMap::<u32, u32>::new();
        let mut collect = |rig: &mut Rig| {
            rig.dispatcher.collect(|(packet, counted)| {
                let next = back.entry(packet.flow).or_default();
                assert_eq!((packet.number, counted), (*next, *next), "seed {seed}");
                *next += 1;
            })
        };
        let mut held = vec![Vec::new(); workers];
        for _ in 0..500 {
            match rng.u32(0..8) {
                0 => {
                    let flows = rng.u32(1..40);
                    rig.send((0..rng.u32(0..60)).map(|_| rng.u32(0..flows)));
                }
                1 => _ = collect(&mut rig),
                _ => {
                    let worker = rng.usize(0..workers);
                    held[worker].clear();
                    let flows = rig.step(worker);
                    let shared = held.iter().flatten().find(|flow| flows.contains(flow));
                    assert_eq!(shared, None, "seed {seed}");
                    held[worker] = flows;
                }
            }
        }
        while (0..workers).map(|w| rig.drain(w).len()).sum::<usize>() > 0 {}
        collect(&mut rig);
        rig.sent.retain(|_, count| *count > 0);
        assert_eq!(back, rig.sent, "seed {seed}");
        assert_eq!(rig.dispatcher.outstanding(), 0);
    }
}

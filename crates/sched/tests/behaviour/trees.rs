//! Random trees, against the water-filling model and against their own bounds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fairwire_sched::{Class, ClassId, Error, Kind, MAX_DEPTH, Queue, Scheduler, Tree};
use proptest::prelude::*;

use crate::link::{FRAME, Link, MS, SECOND, WEIGHTED, bursts, flat, nanos, rate, seeded, weighted};
use crate::water_filling::Model;

const BITS: u64 = 100_000_000;

/// A tree and its leaves.
fn grow(rng: &mut fastrand::Rng, kinds: &[Kind], bits: u64) -> (Tree, Vec<ClassId>) {
    let mut tree = flat(*rng.choice(kinds).unwrap(), bits, &[]);
    for count in 0..rng.u32(2..16) {
        let parent = (count > 0 && rng.u8(0..3) > 0).then(|| ClassId(rng.u32(0..count)));
        tree.add(Class {
            parent,
            min: (rng.u8(0..4) == 0).then(|| rate(rng.u64(bits / 100..bits / 3))),
            max: (rng.u8(0..3) == 0).then(|| rate(rng.u64(bits / 50..bits * 2 / 3))),
            priority: if rng.u8(0..5) == 0 {
                rng.u8(0..8)
            } else {
                Class::DEFAULT_PRIORITY
            },
            algorithm: rng.bool().then(|| *rng.choice(kinds).unwrap()),
            ..weighted(rng.u32(1..=10))
        });
    }
    let is_leaf = |&id: &ClassId| tree.classes.iter().all(|class| class.parent != Some(id));
    let leaves = (0..tree.classes.len() as u32)
        .map(ClassId)
        .filter(is_leaf)
        .collect();
    (tree, leaves)
}

/// Any tree: on a link fast enough for a bypass or not, with bursts and classes that delegate.
fn grow_wild(seed: u64) -> (Tree, Vec<ClassId>, u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let kinds = [&Kind::BUILT_IN[..], &[Kind::QfqPlus, Kind::Drr]][rng.usize(..2)];
    let bits = [BITS, 20 * BITS][rng.usize(..2)];
    let (mut tree, leaves) = grow(&mut rng, kinds, bits);
    let (delegates, saves) = (rng.bool(), rng.bool());
    for (id, class) in (0..).zip(&mut tree.classes) {
        class.delegates = delegates && !leaves.contains(&ClassId(id)) && rng.u8(0..3) > 0;
        if saves && rng.u8(0..3) == 0 {
            (class.min_burst, class.max_burst) = (rng.u32(..100_000), rng.u32(..100_000));
        }
    }
    (tree, leaves, bits)
}

/// Bits a second that each leaf gets from steady `demands`, once things have settled.
pub fn measure(tree: &Tree, demands: &[f64], lens: &[u32]) -> Vec<f64> {
    const START: u64 = 2 * SECOND;
    const END: u64 = 22 * SECOND;
    let mut link = Link::new(tree);
    let senders = (0..demands.len()).filter(|&class| demands[class] > 0.0);
    let mut next: BinaryHeap<_> = senders.map(|class| Reverse((0, class))).collect();
    while let Some(Reverse((at, class))) = next.pop().filter(|next| next.0.0 < END) {
        link.run_until(at);
        if link.scheduler.backlog(ClassId(class as u32)) < 200 {
            link.offer(ClassId(class as u32), lens[class], 1);
        }
        next.push(Reverse((
            at + nanos(lens[class].into(), demands[class]) as u64,
            class,
        )));
    }
    let mut rates = vec![0.0; demands.len()];
    for packet in link.sent.iter().filter(|packet| packet.at.0 >= START) {
        rates[packet.class.index()] += f64::from(packet.len) * 8e9 / (END - START) as f64;
    }
    rates
}

proptest! {
    #![proptest_config(seeded(25))]

    #[test]
    fn rates_are_those_of_water_filling(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (tree, leaves) = grow(&mut rng, &WEIGHTED, BITS);
        let mut demands = vec![0.0; tree.classes.len()];
        for leaf in &leaves {
            let choices = [0.0, 0.01 + rng.f64() * 0.1, 0.01 + rng.f64() * 0.5, 1.1];
            demands[leaf.index()] = BITS as f64 * rng.choice(choices).unwrap();
        }
        let lens: Vec<_> = demands.iter().map(|_| rng.u32(700..=FRAME)).collect();
        let (actual, ideal) = (measure(&tree, &demands, &lens), Model { tree: &tree, demands: &demands }.rates());
        for leaf in leaves.iter().map(|leaf| leaf.index()) {
            // A few packets more or less fall within the 20 seconds.
            let tolerance = ideal[leaf] * 0.005 + 3.0 * 8.0 * f64::from(FRAME) / 20.0;
            prop_assert!((actual[leaf] - ideal[leaf]).abs() <= tolerance, "class {leaf}: {actual:.0?}, not {ideal:.0?}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn no_packet_lags_more_than_its_bound(seed: u64) {
        let (tree, leaves, bits) = grow_wild(seed);
        let bounds = tree.bounds(FRAME);
        let rates: Vec<_> = bounds.iter().map(|bound| bound.rate as f64).collect();
        for (class, lag) in Link::replay(&tree, &bursts(seed, &leaves, bits, FRAME)).lags(bits, &rates) {
            let bound = bounds[class.index()].lag;
            prop_assert!(bound.is_none_or(|bound| lag <= bound.0 as f64), "{class:?}: {lag} > {bound:?}");
        }
    }

    #[test]
    fn no_class_passes_its_maximum_and_no_free_class_waits_on_an_idle_link(seed: u64) {
        let (tree, leaves, bits) = grow_wild(seed);
        let link = Link::replay(&tree, &bursts(seed, &leaves, bits, FRAME));
        let ceilings = tree.ceilings();
        let mut due = vec![0.0_f64; tree.classes.len()];
        let (mut free, mut last_idle) = (0, 0);
        for packet in &link.sent {
            let came = link.offered[packet.handle].at;
            if packet.at.0 > free {
                last_idle = packet.at.0;
            }
            prop_assert!(ceilings[packet.class.index()] < tree.rate || came >= last_idle);
            free = packet.at.0 + 8 * SECOND / bits * u64::from(packet.len);
            for class in std::iter::successors(Some(packet.class), |id| tree.classes[id.index()].parent) {
                let Some(max) = tree.classes[class.index()].max else { continue };
                let due = &mut due[class.index()];
                prop_assert!(packet.at.0 as f64 + 257.0 >= *due);
                *due += nanos(packet.len.into(), max.bits_per_second() as f64);
            }
        }
    }

    #[test]
    fn every_packet_comes_back_from_a_small_pool(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (mut tree, leaves, bits) = grow_wild(seed);
        tree.limits.packets = rng.u32(1..300);
        tree.limits.bytes = rng.u64(1000..400_000);
        for class in &mut tree.classes {
            class.queue = if rng.bool() { Queue::FlowCodel } else { Queue::Fifo { limit: rng.u32(1..100) } };
            class.express = rng.u8(0..10) == 0;
        }
        let mut link = Link::new(&tree);
        let mut flows = Vec::new();
        for arrival in bursts(seed, &leaves, bits, 9000) {
            link.run_until(arrival.at);
            flows.push(if rng.bool() { rng.u32(0..3) } else { rng.u32(..) });
            link.offer_flow(arrival.class, arrival.len, *flows.last().unwrap(), rng.bool());
            prop_assert!(link.scheduler.len() <= tree.limits.packets as usize);
        }
        link.finish();
        let mut last = std::collections::HashMap::new();
        for packet in &link.sent {
            prop_assert!(last.insert((packet.class, flows[packet.handle]), packet.handle) < Some(packet.handle));
        }
    }
}

#[test]
fn an_express_class_goes_ahead_of_minimums() {
    let mut tree = flat(Kind::QfqPlus, BITS, &[]);
    let assured = tree.add(Class {
        min: Some(rate(BITS)),
        priority: 0,
        ..Class::default()
    });
    let control = tree.add(Class {
        express: true,
        ..Class::default()
    });
    let mut link = Link::new(&tree);
    link.offer(assured, FRAME, 100);
    link.run_until(MS);
    link.offer(control, 84, 3);
    assert!((0..3).all(|_| link.step(u64::MAX).unwrap().class == control));
}

#[test]
fn a_higher_priority_starves_unless_it_has_a_maximum() {
    let mut tree = flat(Kind::Qfq, BITS, &[1, 1]);
    tree.classes[0].priority = 0;
    assert_eq!(
        (tree.bounds(FRAME)[1].rate, tree.bounds(FRAME)[1].lag),
        (0, None)
    );
    tree.classes[0].max = Some(rate(BITS / 4));
    assert_eq!(tree.bounds(FRAME)[1].rate, BITS / 4 * 3);
}

#[test]
fn minimums_rise_to_the_childrens_sum_and_shrink_to_fit() {
    let mut tree = flat(Kind::Qfq, BITS, &[]);
    let parent = Some(tree.add(Class {
        max: Some(rate(30_000_000)),
        ..Class::default()
    }));
    for min in [40_000_000, 20_000_000] {
        tree.add(Class {
            parent,
            min: Some(rate(min)),
            ..Class::default()
        });
    }
    let granted: Vec<_> = tree
        .minimums()
        .iter()
        .map(|minimum| minimum.granted)
        .collect();
    assert_eq!(granted, [30_000_000, 20_000_000, 10_000_000]);
}

#[test]
fn the_deepest_tree_runs_and_a_deeper_one_is_refused() {
    let mut tree = flat(Kind::QfqPlus, BITS, &[]);
    let leaf = (0..MAX_DEPTH).fold(None, |parent, _| {
        Some(tree.add(Class {
            parent,
            ..Class::default()
        }))
    });
    let mut link = Link::new(&tree);
    link.offer(leaf.unwrap(), 100, 3);
    link.finish();
    assert_eq!(link.sent.len(), 3);
    let deeper = tree.add(Class {
        parent: leaf,
        ..Class::default()
    });
    assert_eq!(
        Scheduler::<()>::new(&tree).err(),
        Some(Error::TooDeep(deeper))
    );
}

//! Classes that delegate, against a model of how HTB's manual says that it lends.

use fairwire_sched::{Class, ClassId, Error, Kind, Scheduler, Tree};
use proptest::prelude::*;

use crate::link::{FRAME, assert_near, flat, rate, seeded, weighted};
use crate::trees::measure;

const BITS: u64 = 20_000_000;

fn line(tree: &Tree, class: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(class), |&it| {
        tree.classes[it].parent.map(ClassId::index)
    })
}

/// From the leaves up, each class deals what is left of its minimum to the busy leaves below it,
/// a drop at a time: to the best priority that no maximum stops, by weight.
fn lend(tree: &Tree, busy: &[usize]) -> Vec<f64> {
    const DROP: f64 = 500.0;
    let minimums = tree.minimums();
    let mut rates = vec![0.0; tree.classes.len()];
    for lender in (0..rates.len()).rev().map(Some).chain([None]) {
        let supply = lender.map_or(BITS, |it| minimums[it].granted) as f64;
        let is_below = |leaf: &&usize| lender.is_none_or(|it| line(tree, **leaf).any(|c| c == it));
        let below: Vec<usize> = busy.iter().filter(is_below).copied().collect();
        while below.iter().map(|&leaf| rates[leaf]).sum::<f64>() < supply {
            let has_room = |class: usize| {
                let max = tree.classes[class].max;
                max.is_none_or(|max| rates[class] < max.bits_per_second() as f64)
            };
            let mut takers = below.clone();
            takers.retain(|&leaf| line(tree, leaf).all(has_room));
            let Some(best) = takers.iter().map(|&it| tree.classes[it].priority).min() else {
                break;
            };
            takers.retain(|&leaf| tree.classes[leaf].priority == best);
            let weight = |leaf: usize| f64::from(tree.classes[leaf].weight.get());
            let weights: f64 = takers.iter().map(|&leaf| weight(leaf)).sum();
            for &leaf in &takers {
                line(tree, leaf).for_each(|class| rates[class] += DROP * weight(leaf) / weights);
            }
        }
    }
    rates
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn leaves_borrow_by_their_own_priority_and_weight(seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut tree = flat(Kind::QfqPlus, BITS, &[]);
        for count in 0..rng.u32(4..14) {
            let parent = (count > 0 && rng.u8(0..4) > 0).then(|| ClassId(rng.u32(0..count)));
            parent.inspect(|it| tree.classes[it.index()].delegates = true);
            tree.add(Class {
                parent,
                min: rng.bool().then(|| rate(rng.u64(BITS / 100..BITS / 12))),
                priority: [0, 3, 3, 3][rng.usize(..4)],
                ..weighted(rng.u32(2..=10))
            });
        }
        // Lower down, what a maximum leaves to each lender would depend on timing.
        for class in tree.classes.iter_mut().filter(|it| it.parent.is_none()) {
            class.max = rng.bool().then(|| rate(rng.u64(BITS / 4..BITS * 3 / 4)));
        }
        let mut busy = Vec::from_iter(0..tree.classes.len());
        busy.retain(|&it| !tree.classes[it].delegates && rng.u8(0..4) > 0);
        let mut demands = vec![0.0; tree.classes.len()];
        busy.iter().for_each(|&leaf| demands[leaf] = 1.1 * BITS as f64);
        let lens: Vec<_> = demands.iter().map(|_| rng.u32(700..=FRAME)).collect();
        let (actual, ideal) = (measure(&tree, &demands, &lens), lend(&tree, &busy));
        for leaf in busy {
            let tolerance = ideal[leaf] * 0.005 + 8000.0;
            prop_assert!((actual[leaf] - ideal[leaf]).abs() <= tolerance, "class {leaf}: {actual:.0?}, not {ideal:.0?}");
        }
    }
}

#[test]
fn a_light_leaf_passes_none_of_its_weight_to_its_sibling() {
    let mut tree = flat(Kind::QfqPlus, BITS, &[1, 1]);
    tree.classes[0].delegates = true;
    for weight in [1, 100] {
        tree.add(Class {
            parent: Some(ClassId(0)),
            ..weighted(weight)
        });
    }
    let rates = measure(&tree, &[0.0, 3e7, 3e7, 2e6], &[0, 1000, 1000, 200]);
    assert_near(rates[1], 9e6, 0.002);
    assert_near(rates[2], 9e6, 0.002);
    assert_near(rates[3], 2e6, 0.002);
    assert_eq!(tree.bounds(FRAME)[2].rate, (BITS + 51) / 102);
}

#[test]
fn a_leaf_at_its_maximum_has_used_its_minimum_too() {
    let mut tree = flat(Kind::QfqPlus, BITS, &[1, 1]);
    tree.classes.iter_mut().for_each(|it| it.delegates = true);
    for (parent, priority) in [(0, 0), (0, 2), (1, 1), (1, 2)] {
        tree.add(Class {
            parent: Some(ClassId(parent)),
            min: Some(rate(1_000_000)),
            max: (priority == 0).then(|| rate(4_000_000)),
            priority,
            ..Class::default()
        });
    }
    let rates = measure(&tree, &[0.0, 0.0, 2e7, 2e7, 2e7, 2e7], &[500; 6]);
    for (rate, wanted) in rates[2..].iter().zip([4e6, 1e6, 14e6, 1e6]) {
        assert_near(*rate, wanted, 0.005);
    }
}

#[test]
fn a_class_without_children_cannot_delegate() {
    let mut tree = flat(Kind::QfqPlus, BITS, &[1, 1]);
    tree.classes[1].delegates = true;
    let refusal = Scheduler::<()>::new(&tree).err();
    assert_eq!(refusal, Some(Error::Childless(ClassId(1))));
}

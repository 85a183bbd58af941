//! Classes that join, change weight and leave while the scheduler runs.

use fairwire_sched::{ClassId, Error, Kind, Tree, Weight};
use proptest::prelude::*;

use crate::link::{FRAME, Link, WEIGHTED, assert_near, flat, rate, seeded};

/// Two equal classes, flat or made a full tree by a maximum that never binds.
fn pair(kind: Kind, full: bool) -> Tree {
    let mut tree = flat(kind, 1_000_000_000, &[1, 1]);
    tree.classes[0].max = full.then(|| rate(2_000_000_000));
    tree
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn shares_are_right_straight_after_any_churn(seed: u64, full: bool) {
        for kind in Kind::BUILT_IN {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut link = Link::new(&pair(kind, full));
            let mut classes = vec![ClassId(0), ClassId(1)];
            for _ in 0..3000 {
                let weight = Weight::new(10_u32.pow(rng.u32(0..=6))).unwrap();
                let class = *rng.choice(&classes).unwrap();
                match rng.u8(0..8) {
                    0 => classes.push(link.scheduler.add_class(weight).unwrap()),
                    1 => link.scheduler.set_weight(class, weight).unwrap(),
                    2 if class.0 > 1 && link.scheduler.remove_class(class).is_ok() => classes.retain(|&c| c != class),
                    3 | 4 => link.offer(class, *rng.choice(&[64, FRAME, 60_000]).unwrap(), rng.usize(1..4)),
                    _ => drop((link.step(u64::MAX), link.step(u64::MAX))),
                }
            }
            for (class, weight) in classes.iter().zip([3, 1].into_iter().chain(std::iter::repeat(2))) {
                link.scheduler.set_weight(*class, Weight::new(weight).unwrap()).unwrap();
            }
            link.finish();
            prop_assert!(link.dropped.is_empty());
            if !matches!(kind, Kind::Fifo) {
                (0..2).for_each(|class| link.offer(ClassId(class), FRAME, 2));
                let bytes = link.saturate(30_000);
                assert_near(bytes[0] as f64, 3.0 * bytes[1] as f64, 0.02);
            }
        }
    }
}

#[test]
fn a_new_weight_brings_no_debt_and_no_windfall() {
    for (kind, full) in WEIGHTED
        .into_iter()
        .flat_map(|kind| [(kind, false), (kind, true)])
    {
        let mut link = Link::new(&pair(kind, full));
        (0..2).for_each(|class| link.offer(ClassId(class), FRAME, 2));
        for weights in [[1, 1], [1_000_000, 500_000], [2, 8], [900_000, 1], [5, 5]] {
            for (class, weight) in (0..).zip(weights) {
                link.scheduler
                    .set_weight(ClassId(class), Weight::new(weight).unwrap())
                    .unwrap();
            }
            let share = link.saturate(3001)[0] as f64 / f64::from(3001 * FRAME);
            assert_near(
                share,
                f64::from(weights[0]) / f64::from(weights[0] + weights[1]),
                0.02,
            );
        }
    }
}

#[test]
fn a_class_leaves_only_once_it_is_empty() {
    for full in [false, true] {
        let mut link = Link::new(&pair(Kind::QfqPlus, full));
        let class = link.scheduler.add_class(Weight::ONE).unwrap();
        link.offer(class, 100, 1);
        assert_eq!(link.scheduler.remove_class(class), Err(Error::InUse(class)));
        link.finish();
        assert_eq!(link.scheduler.remove_class(class), Ok(()));
        assert_eq!(
            link.scheduler.remove_class(class),
            Err(Error::Unknown(class))
        );
        link.offer(class, 100, 1);
        assert_eq!(link.dropped.len(), 1);
        assert_eq!(link.scheduler.add_class(Weight::ONE), Ok(class));
    }
}

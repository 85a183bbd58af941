//! Each algorithm on a flat link, against the fluid model and its published bound.

use fairwire_sched::{
    Algorithm, ClassId, Kind, MAX_LEN, Nanos, Packet, Scheduler, Turn, Weight, bounds,
};
use proptest::prelude::*;

use crate::fluid;
use crate::link::{FRAME, Link, WEIGHTED, assert_near, bursts, flat, nanos, rate, seeded};

const BITS: u64 = 1_000_000_000;

fn weights() -> impl Strategy<Value = Vec<u32>> {
    prop_oneof![
        prop::collection::vec(1..=3_u32, 1..30),
        prop::collection::vec(1..=100_u32, 1..12),
        prop::collection::vec((0..=6_u32).prop_map(|power| 10_u32.pow(power)), 2..12),
    ]
}

fn replay(kind: Kind, weights: &[u32], seed: u64, largest: u32) -> Link {
    let classes: Vec<_> = (0..weights.len() as u32).map(ClassId).collect();
    Link::replay(
        &flat(kind, BITS, weights),
        &bursts(seed, &classes, BITS, largest),
    )
}

/// The bound from the literature, in nanoseconds.
fn published(kind: Kind, weights: &[u32], flow: usize, largest: u32) -> f64 {
    let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
    let share = f64::from(weights[flow]) / total;
    let smallest = f64::from(*weights.iter().min().unwrap()) / total;
    let bound = match kind {
        Kind::Drr => bounds::drr(rate(BITS), share, smallest, weights.len(), largest),
        Kind::Wf2qPlus => bounds::wf2q_plus(rate(BITS), share, largest, largest),
        Kind::Qfq => bounds::qfq(rate(BITS), share, largest, largest),
        _ => bounds::qfq_plus(rate(BITS), share, weights.len(), largest),
    };
    bound.0 as f64 + 2.0
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn the_link_never_idles_and_flows_stay_in_order(weights in weights(), seed: u64, huge: bool) {
        for kind in Kind::BUILT_IN {
            let link = replay(kind, &weights, seed, if huge { MAX_LEN } else { FRAME });
            prop_assert!(link.dropped.is_empty());
            let mut first_waiting = vec![u64::MAX; link.sent.len() + 1];
            for (n, packet) in link.sent.iter().enumerate().rev() {
                first_waiting[n] = first_waiting[n + 1].min(link.offered[packet.handle].at);
            }
            let (mut free, mut last) = (0, vec![None; weights.len()]);
            for (packet, waiting) in link.sent.iter().zip(first_waiting) {
                prop_assert_eq!(packet.at.0, waiting.max(free), "{}", kind);
                free = packet.at.0 + 8 * u64::from(packet.len);
                prop_assert!(last[packet.class.index()].replace(packet.handle) < Some(packet.handle));
            }
        }
    }

    #[test]
    fn bursts_come_in_the_order_of_single_decisions(weights in weights(), seed: u64) {
        let classes: Vec<_> = (0..weights.len() as u32).map(ClassId).collect();
        let mut arrivals = bursts(seed, &classes, BITS, FRAME);
        arrivals.iter_mut().for_each(|arrival| arrival.at = 0);
        for kind in WEIGHTED {
            let tree = flat(kind, BITS, &weights);
            let mut single = Link::new(&tree);
            arrivals.iter().for_each(|arrival| single.offer(arrival.class, arrival.len, 1));
            while single.step(u64::MAX).is_some() {}
            prop_assert!(single.sent == Link::replay(&tree, &arrivals).sent, "{}", kind);
        }
    }

    #[test]
    fn fifo_keeps_the_order_of_arrival(weights in weights(), seed: u64) {
        prop_assert!(replay(Kind::Fifo, &weights, seed, FRAME).sent.is_sorted_by_key(|p| p.handle));
    }

    #[test]
    fn no_packet_lags_more_than_the_published_bound(weights in weights(), seed: u64, huge: bool) {
        let largest = if huge { 1 << 19 } else { FRAME };
        let total: f64 = weights.iter().map(|&weight| f64::from(weight)).sum();
        let rates: Vec<_> = weights.iter().map(|&w| BITS as f64 * f64::from(w) / total).collect();
        for kind in WEIGHTED {
            let link = replay(kind, &weights, seed, largest);
            for (class, lag) in link.lags(BITS, &rates) {
                let bound = published(kind, &weights, class.index(), largest);
                prop_assert!(lag <= bound, "{kind}, {class:?}: {lag} > {bound}");
            }
        }
    }

    #[test]
    fn backlogged_flows_keep_up_with_the_fluid_link(weights in weights(), seed: u64) {
        let classes: Vec<_> = (0..weights.len() as u32).map(ClassId).collect();
        let mut arrivals = bursts(seed, &classes, BITS, FRAME);
        arrivals.iter_mut().for_each(|arrival| arrival.at = 0);
        let ideal = fluid::finishes(BITS, &weights, &arrivals);
        // Once a flow is empty the fluid link gives the others more than they are promised.
        let end = |&class: &ClassId| arrivals.iter().rposition(|a| a.class == class).map_or(0.0, |last| ideal[last]);
        let all_busy = classes.iter().map(end).fold(f64::INFINITY, f64::min);
        for kind in WEIGHTED {
            for packet in Link::replay(&flat(kind, BITS, &weights), &arrivals).sent.iter().filter(|p| ideal[p.handle] <= all_busy) {
                let late = packet.at.0 as f64 + nanos(packet.len.into(), BITS as f64) - ideal[packet.handle];
                let bound = published(kind, &weights, packet.class.index(), FRAME);
                prop_assert!(late <= bound, "{kind}, {:?}: {late} > {bound}", packet.class);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    /// Idle flows stand among the busy ones, so that a share that is not used must go to all.
    #[test]
    fn shares_follow_weights(flows in prop::collection::vec((1..=4_u32, 500..=4000_u32, any::<bool>()), 1..20)) {
        let weights: Vec<_> = flows.iter().map(|flow| flow.0).collect();
        let busy = || flows.iter().enumerate().filter(|(index, flow)| flow.2 || *index == 0);
        for kind in WEIGHTED {
            let mut link = Link::new(&flat(kind, BITS, &weights));
            busy().for_each(|(index, flow)| link.offer(ClassId(index as u32), flow.1, 2));
            let bytes = link.saturate(150_000);
            let per_weight = bytes.iter().sum::<u64>() as f64 / f64::from(busy().map(|(_, flow)| flow.0).sum::<u32>());
            for (index, flow) in busy() {
                assert_near(bytes[index] as f64, per_weight * f64::from(flow.0), 0.005);
            }
        }
    }
}

#[test]
fn extreme_weights_and_lengths_starve_nobody() {
    for kind in WEIGHTED {
        for light_len in [1, 512 << 10] {
            let mut link = Link::new(&flat(kind, 400 * BITS, &[1_000_000, 1]));
            link.offer(ClassId(0), 512 << 10, 2);
            link.offer(ClassId(1), light_len, 2);
            let bytes = link.saturate(if light_len == 1 { 600_000 } else { 3_100_000 });
            let owed = bytes[0] as f64 / 1e6;
            let slack = 2.0 * f64::from(light_len.max(FRAME));
            assert!((bytes[1] as f64 - owed).abs() <= slack, "{kind}: {bytes:?}");
        }
    }
}

/// Timestamps wrap every 256 MB at weight 1, so an idle flow's old one comes round again.
#[test]
fn a_flow_that_slept_through_many_wraps_is_served_at_once() {
    for kind in WEIGHTED {
        let mut link = Link::new(&flat(kind, BITS, &[1, 1]));
        link.offer(ClassId(0), 512 << 10, 2);
        for packets in (100..3000).step_by(37) {
            link.saturate(packets);
            link.offer(ClassId(1), 100, 1);
            let ahead = (0..)
                .take_while(|_| link.step(u64::MAX).unwrap().class == ClassId(0))
                .count();
            assert!(ahead <= 1, "{kind} after {packets} packets");
            link.offer(ClassId(0), 512 << 10, ahead);
        }
    }
}

#[derive(Default)]
struct HighestFirst(std::collections::BinaryHeap<u32>);

impl Algorithm for HighestFirst {
    fn set_weight(&mut self, _flow: u32, _weight: Option<Weight>) {}
    fn activate(&mut self, flow: u32, _len: u32) {
        self.0.push(flow);
    }
    fn pick(&mut self) -> Option<Turn> {
        self.0.pop().map(Turn::one_packet)
    }
    fn served(&mut self, flow: u32, _len: u32, next: Option<u32>) {
        self.0.extend(next.map(|_| flow));
    }
}

#[test]
fn a_custom_algorithm_decides_flat_and_in_a_tree() {
    for max in [None, Some(rate(BITS))] {
        let mut tree = flat(
            Kind::Custom(|| Box::new(HighestFirst::default())),
            BITS,
            &[1, 1, 1],
        );
        tree.classes[0].max = max;
        let mut link = Link::new(&tree);
        (0..3).for_each(|class| link.offer(ClassId(class), 100, 2));
        link.finish();
        assert_eq!(
            link.sent.iter().map(|p| p.class.0).collect::<Vec<_>>(),
            [2, 2, 1, 1, 0, 0]
        );
    }
}

#[test]
fn a_large_flat_tree_queues_bursts_of_any_length() {
    const CLASSES: u32 = 270_000;
    let tree = flat(Kind::QfqPlus, 1_000_000_000, &vec![1; CLASSES as usize]);
    let mut scheduler = Scheduler::new(&tree).unwrap();
    for count in [1, 64, 65, 200] {
        let packet = |n: u32| Packet::new(n, ClassId(CLASSES - 700 * n), 100);
        let (before, mut dropped) = (scheduler.len(), Vec::new());
        scheduler.enqueue(Nanos(0), (0..count).map(packet), &mut dropped);
        assert_eq!(scheduler.len() - before, count as usize - 1);
        assert_eq!(Vec::from_iter(dropped.iter().map(|it| it.handle)), [0]);
    }
}

//! What is dropped on the way in, and handed back.

use fairwire_sched::{
    Cause, Class, ClassId, Kind, Limits, MAX_LEN, Nanos, Packet, Queue, Scheduler, Tree,
};

use crate::link::{FRAME, Link, flat};

const FLOOD: ClassId = ClassId(0);
/// Too slow a link for a full frame to take a bypass, where it could not be evicted.
const NO_BYPASS: u64 = 100_000_000;

/// Every kind of scheduler with 20 classes, and a pool that is short of packets or of bytes.
fn small_pools(bits: u64) -> impl Iterator<Item = Tree> {
    let limits = [
        Limits {
            packets: 1000,
            bytes: u64::MAX,
        },
        Limits {
            packets: 5000,
            bytes: 1000 * u64::from(FRAME),
        },
    ];
    let queues = [Queue::default(), Queue::FlowCodel];
    Kind::BUILT_IN.into_iter().flat_map(move |kind| {
        (0..4).map(move |n| {
            let mut tree = Tree {
                limits: limits[n / 2],
                ..flat(kind, bits, &[1; 20])
            };
            tree.classes
                .iter_mut()
                .for_each(|class| class.queue = queues[n % 2]);
            tree
        })
    })
}

#[test]
fn a_flood_pays_for_everyone_elses_room() {
    for tree in small_pools(1_000_000_000) {
        let mut link = Link::new(&tree);
        link.offer(FLOOD, FRAME, 3000);
        for _ in 0..20 {
            (1..20).for_each(|class| link.offer(ClassId(class), FRAME, 1));
        }
        link.offer(FLOOD, FRAME, 3000);
        assert_eq!(link.scheduler.backlog(FLOOD), 1000 - 19 * 20);
        link.finish();
        assert!(
            link.dropped
                .iter()
                .all(|packet| (packet.class, packet.cause) == (FLOOD, Cause::Full))
        );
    }
}

#[test]
fn two_floods_split_the_pool() {
    for tree in small_pools(NO_BYPASS) {
        let mut link = Link::new(&tree);
        link.offer(FLOOD, FRAME, 2000);
        link.offer(ClassId(1), FRAME, 2000);
        assert_eq!(
            [FLOOD, ClassId(1)].map(|class| link.scheduler.backlog(class)),
            [500, 500]
        );
    }
}

#[test]
fn within_a_class_the_longest_flow_pays() {
    for tree in small_pools(NO_BYPASS).filter(|tree| tree.classes[0].queue == Queue::FlowCodel) {
        let mut link = Link::new(&tree);
        (0..1000).for_each(|_| link.offer_flow(FLOOD, FRAME, 7, true));
        (0..300).for_each(|n| link.offer_flow(FLOOD, FRAME, 100 + n % 50, true));
        assert!(link.dropped.iter().map(|packet| packet.handle).eq(0..300));
    }
}

#[test]
fn bad_packets_and_those_past_a_limit_come_straight_back() {
    for nested in [false, true] {
        let mut tree = flat(Kind::Drr, 1_000_000, &[1]);
        let parent = nested.then_some(FLOOD);
        let leaf = tree.add(Class {
            parent,
            queue: Queue::Fifo { limit: 2 },
            ..Class::default()
        });
        let mut link = Link::new(&tree);
        link.offer(parent.unwrap_or(ClassId(u32::MAX)), 100, 1);
        link.offer(leaf, 0, 1);
        link.offer(leaf, MAX_LEN + 1, 1);
        link.offer(leaf, MAX_LEN, 3);
        let causes: Vec<_> = link.dropped.iter().map(|packet| packet.cause).collect();
        assert_eq!(
            causes,
            [Cause::Invalid, Cause::Invalid, Cause::Invalid, Cause::Limit]
        );
        link.finish();
    }
}

#[test]
fn owned_handles_come_back_sent_or_drained() {
    let mut scheduler = Scheduler::new(&flat(Kind::Qfq, 1_000_000, &[1])).unwrap();
    let packets = ["a", "b", "c"].map(|name| Packet::new(String::from(name), FLOOD, 100));
    scheduler.enqueue(Nanos(0), packets, &mut Vec::new());
    let mut names = Vec::new();
    scheduler.dequeue(Nanos(0), 8, &mut Vec::new(), |packet| {
        names.push(packet.handle)
    });
    scheduler.drain(|packet| names.push(packet.handle));
    names[1..].sort();
    assert_eq!(names, ["a", "b", "c"]);
}

//! A backlog that moves from one scheduler to another.

use fairwire_sched::{Class, ClassId, Nanos, Packet, Queue, Rate, Scheduler, Tree};

fn one_class(queue: Queue, max: Option<Rate>) -> Scheduler<u32> {
    let mut tree = Tree::new(Rate::from_bits_per_second(100_000).unwrap());
    tree.add(Class {
        queue,
        max,
        ..Class::default()
    });
    Scheduler::new(&tree).unwrap()
}

#[test]
fn a_backlog_moves_whole_and_in_order_whatever_the_queues() {
    let slow = Rate::from_bits_per_second(50_000).ok();
    let packet = |handle| Packet::new(handle, ClassId(0), 1000);
    for (from, max) in [(Queue::default(), None), (Queue::FlowCodel, slow)] {
        for to in [Queue::Fifo { limit: 3 }, Queue::FlowCodel] {
            let (mut old, mut new) = (one_class(from, max), one_class(to, None));
            let (mut dropped, mut sent) = (Vec::new(), Vec::new());
            old.enqueue(Nanos(0), (0..500).map(packet), &mut dropped);
            old.dequeue(Nanos(0), 1, &mut dropped, |it| sent.push(it));
            new.follow(&old);
            while !old.is_empty() {
                let mut moved = Vec::new();
                let count = old.hand_over(7, |it| moved.push(packet(it.handle)));
                assert!(count == moved.len() && (count == 7 || old.is_empty()));
                new.inherit(Nanos(1), moved, &mut dropped);
            }
            while let Some(now) = new.next_departure() {
                new.dequeue(now, 1, &mut dropped, |it| sent.push(it));
            }
            assert_eq!(dropped, []);
            assert!(sent.iter().map(|it| it.handle).eq(0..500));
            assert_eq!(sent[1].at, Nanos(80_000_000));
        }
    }
}

//! One thread, against slow and obvious twins.

use std::collections::{BTreeSet, VecDeque};

use fairwire_mailbox::{Doorbell, Full, LINE, MAX_CAPACITY, ReadLimit, mailbox};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::word;

#[derive(Debug, Clone)]
enum Step {
    Push,
    Extend(usize),
    Slice(usize),
    Room(usize),
    Pop,
    Take(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let count = || prop_oneof![0..20_usize, 0..700_usize];
    prop_oneof![
        Just(Step::Push),
        count().prop_map(Step::Extend),
        count().prop_map(Step::Slice),
        count().prop_map(Step::Room),
        Just(Step::Pop),
        count().prop_map(Step::Take),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn it_is_a_queue_that_frees_whole_lines(
        capacity in 0..1100_usize,
        steps in prop::collection::vec(step(), 0..200),
    ) {
        let (mut producer, mut consumer) = mailbox(capacity);
        prop_assert!(producer.capacity() >= capacity);
        let (mut queue, mut written) = (VecDeque::new(), 0);
        for step in steps {
            let read = written as usize - queue.len();
            let room = producer.capacity() - queue.len() - read % LINE;
            prop_assert_eq!(consumer.is_empty(), queue.is_empty());
            match step {
                Step::Push if room == 0 => prop_assert_eq!(producer.push(word(1)), Err(Full)),
                Step::Push => {
                    written += 1;
                    prop_assert_eq!(producer.push(word(written)), Ok(()));
                    queue.push_back(written);
                }
                Step::Extend(count) => {
                    let words = (0..count).map(|_| {
                        written += 1;
                        queue.push_back(written);
                        word(written)
                    });
                    prop_assert_eq!(producer.extend(words), count.min(room));
                }
                Step::Slice(count) => {
                    let words = Vec::from_iter((written + 1..).take(count).map(word));
                    prop_assert_eq!(producer.push_slice(&words), count.min(room));
                    queue.extend((written + 1..).take(count.min(room)));
                    written += count.min(room) as u64;
                }
                Step::Room(wanted) => {
                    prop_assert!((wanted.min(room)..=room).contains(&producer.room(wanted)));
                }
                Step::Pop => prop_assert_eq!(consumer.pop(), queue.pop_front().map(word)),
                Step::Take(max) => {
                    let mut words = Vec::new();
                    let count = consumer.take(max, |run| words.extend(run));
                    prop_assert_eq!(count, words.len());
                    prop_assert_eq!(words, Vec::from_iter(queue.drain(..max.min(queue.len()))));
                }
            }
        }
    }

    #[test]
    fn the_doorbell_is_a_set(
        bells in 1..300_000_usize,
        rounds in prop::collection::vec(prop::collection::vec(any::<usize>(), 0..50), 1..4),
    ) {
        let doorbell = Doorbell::new(bells);
        for round in rounds {
            let rung = round.iter().map(|bell| bell % bells);
            rung.clone().for_each(|bell| doorbell.ring(bell));
            prop_assert_eq!(doorbell.is_ringing(), !round.is_empty());
            let mut answered = Vec::new();
            doorbell.answer(|bell| answered.push(bell));
            prop_assert_eq!(answered, Vec::from_iter(BTreeSet::from_iter(rung)));
        }
    }
}

#[test]
fn capacity_stays_within_its_limits() {
    assert_eq!(mailbox(0).0.capacity(), 2 * LINE);
    assert_eq!(mailbox(usize::MAX).0.capacity(), MAX_CAPACITY);
}

#[test]
fn reads_are_spaced_by_the_limit() {
    let mut limit = ReadLimit::new(1000);
    let mut ticks = (0..).step_by(300);
    let looks = [(); 3].map(|()| limit.wait(|| ticks.next().unwrap()));
    assert_eq!(looks, [0, 1200, 2400]);
    assert_eq!(limit.wait(|| 9000), 9000);
}

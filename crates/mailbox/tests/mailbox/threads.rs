//! Two real threads, with the fences that ship.

use std::thread;
use std::time::{Duration, Instant};

use fairwire_mailbox::{Alarm, Fences, Parked, mailbox};

use crate::word;

#[test]
fn a_consumer_that_blocks_whenever_it_can_gets_every_word_in_order() {
    const WORDS: u64 = 50_000;
    const LOST: Duration = Duration::from_secs(20);
    let (mut producer, mut consumer) = mailbox(256);
    let (parked, alarm) = (Parked::new(false), Alarm::default());
    thread::scope(|scope| {
        scope.spawn(|| {
            for value in 1..=WORDS {
                let start = Instant::now();
                while producer.push(word(value)).is_err() {
                    assert!(start.elapsed() < LOST, "the consumer is stuck");
                    thread::sleep(Duration::from_micros(10));
                }
                if parked.must_call() {
                    alarm.raise();
                }
            }
        });
        let mut next = 1;
        while next <= WORDS {
            parked.set(true);
            Fences::among_threads().settle();
            if consumer.is_empty() {
                let start = Instant::now();
                alarm.wait(Some(LOST));
                assert!(start.elapsed() < LOST, "a wake-up was lost");
            }
            parked.set(false);
            consumer.take(usize::MAX, |words| {
                for word in words {
                    assert_eq!(word, next);
                    next += 1;
                }
            });
        }
    });
}

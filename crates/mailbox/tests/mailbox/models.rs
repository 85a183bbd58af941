//! Every interleaving that loom can find. A lost wake-up shows as a deadlock.

use fairwire_mailbox::{Alarm, Consumer, Doorbell, Fences, Parked, mailbox};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use loom::thread;

use crate::word;

fn model(preemptions: usize, body: impl Fn() + Sync + Send + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

fn take_all(consumer: &mut Consumer) -> Vec<u64> {
    let mut words = Vec::new();
    consumer.take(usize::MAX, |run| words.extend(run));
    words
}

/// The producer laps a mailbox of two lines while the consumer reads it with `read`.
fn lap(read: fn(&mut Consumer) -> Vec<u64>) {
    model(3, move || {
        let (mut producer, mut consumer) = mailbox(4);
        assert_eq!(producer.extend((1..=3).map(word)), 3);
        let writer = thread::spawn(move || {
            let mut written = 3;
            for _ in 0..2 {
                written += u64::from(producer.push(word(written + 1)).is_ok());
            }
            written + producer.extend((written + 1..=7).map(word)) as u64
        });
        let mut words: Vec<u64> = (0..3).flat_map(|_| read(&mut consumer)).collect();
        let written = writer.join().unwrap();
        words.extend(take_all(&mut consumer));
        assert_eq!(words, Vec::from_iter(1..=written));
    });
}

#[test]
fn popped_words_are_never_lost_doubled_or_reordered() {
    lap(|consumer| Vec::from_iter((0..2).filter_map(|_| consumer.pop()).map(u64::from)));
}

#[test]
fn runs_of_words_are_never_lost_doubled_or_reordered() {
    lap(take_all);
}

#[test]
fn a_word_carries_the_buffer_that_it_names() {
    model(4, || {
        let (mut producer, mut consumer) = mailbox(4);
        let buffers = Arc::new([(); 3].map(|()| UnsafeCell::new(0)));
        let theirs = buffers.clone();
        let writer = thread::spawn(move || {
            for (buffer, value) in theirs.iter().zip(1..) {
                // Loom reports an access that is not ordered with the last write.
                buffer.with_mut(|_| ());
                producer.push(word(value)).unwrap();
            }
        });
        let first = consumer.pop().map(u64::from);
        for value in first.into_iter().chain(take_all(&mut consumer)) {
            buffers[value as usize - 1].with(|_| ());
        }
        writer.join().unwrap();
    });
}

#[test]
fn every_ring_is_answered_once_with_what_came_before_it() {
    for bells in [[0, 1], [0, 64]] {
        model(3, move || {
            let shared = Arc::new((Doorbell::new(128), [(); 2].map(|()| AtomicU64::new(0))));
            let ringers = [0, 1].map(|ringer| {
                let shared = shared.clone();
                thread::spawn(move || {
                    shared.1[ringer].store(7, Relaxed);
                    shared.0.ring(bells[ringer]);
                })
            });
            let mut answered = Vec::new();
            let mut attend = |bell| {
                assert_eq!(shared.1[usize::from(bell != 0)].load(Relaxed), 7);
                answered.push(bell);
            };
            shared.0.answer(&mut attend);
            ringers.into_iter().for_each(|one| one.join().unwrap());
            shared.0.answer(&mut attend);
            answered.sort_unstable();
            assert_eq!(answered, bells);
        });
    }
}

#[test]
fn a_consumer_that_parks_and_blocks_misses_no_word() {
    model(3, || {
        let (mut producer, mut consumer) = mailbox(4);
        let shared = Arc::new((Parked::new(false), Doorbell::new(1), Alarm::default()));
        let theirs = shared.clone();
        let writer = thread::spawn(move || {
            let (parked, doorbell, alarm) = &*theirs;
            for value in 1..=2 {
                producer.push(word(value)).unwrap();
                if parked.must_call() {
                    doorbell.ring(0);
                    alarm.raise();
                }
            }
        });
        let (parked, doorbell, alarm) = &*shared;
        let (mut words, mut polled) = (Vec::new(), true);
        while words.len() < 2 {
            if polled {
                parked.set(true);
                Fences::among_threads().settle();
                words.extend(take_all(&mut consumer));
                polled = false;
            } else {
                alarm.wait(None);
                doorbell.answer(|_| {
                    parked.set(false);
                    polled = true;
                });
            }
        }
        assert_eq!(words, [1, 2]);
        writer.join().unwrap();
    });
}

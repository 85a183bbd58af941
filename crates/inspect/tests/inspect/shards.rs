//! A flow's state follows its shard from worker to worker, and is freed without it.

use std::thread;

use fairwire_inspect::{Inspector, Job, Shard, Tracker};
use fairwire_packet::build::Frame;

const HALVES: [&[u8]; 2] = [b"GET / HTTP/1.1\r\nHost: exam", b"ple.com\r\n\r\n"];

fn jobs(tracker: &mut Tracker) -> [Job<Vec<u8>>; 2] {
    let (client, server) = ("10.0.0.1:40000", "10.0.0.2:80");
    let mut sequence = 1;
    HALVES.map(|half| {
        let frame = Frame::tcp(client.parse().unwrap(), server.parse().unwrap());
        let frame = frame.segment(sequence, 1, 0x18).payload(half).build();
        sequence += half.len() as u32;
        let seen = tracker.track(0, &frame, frame.len() as u32).unwrap();
        seen.job.unwrap().map(<[u8]>::to_vec)
    })
}

#[test]
fn a_name_is_put_together_by_two_threads_that_pass_the_shard() {
    let inspector = Inspector::default();
    let (mut tracker, mut shard) = (inspector.tracker(), Shard::default());
    for job in jobs(&mut tracker) {
        thread::scope(|scope| {
            scope.spawn(|| inspector.worker().inspect(&mut shard, &job));
        });
    }
    assert_eq!(
        tracker.end_all().next().unwrap().host(),
        Some("example.com")
    );
}

#[test]
fn an_idle_shard_keeps_no_memory_of_a_flow_that_ended() {
    let inspector = Inspector::default();
    let (mut tracker, mut shard) = (inspector.tracker(), Shard::default());
    let [first, shed] = jobs(&mut tracker);
    inspector.worker().inspect(&mut shard, &first);
    assert!(inspector.stats().memory > 0);
    drop((first, shed, tracker));
    assert_eq!(inspector.stats().memory, 0);
}

#[test]
#[should_panic = "incorrect owner"]
fn another_shard_cannot_reach_a_flow() {
    let inspector = Inspector::default();
    for job in jobs(&mut inspector.tracker()) {
        let shard = Box::leak(Box::default());
        inspector.worker().inspect(shard, &job);
    }
}

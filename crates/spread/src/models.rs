//! Every interleaving of a few packets, under loom: `RUSTFLAGS="--cfg loom" cargo test --lib`.

use std::cell::Cell;

use fairwire_metronome::Queue;
use loom::cell::UnsafeCell;
use loom::thread;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Dispatcher, Options, Policy, Work, Worker, assemble};

/// Counts a bundle's packets in a cell, which loom checks for accesses that are not ordered.
struct Count;

impl Work for Count {
    /// A flow, and the packet's place in it.
    type Packet = (u32, u32);
    type State = UnsafeCell<()>;
    type Output = (u32, u32);

    fn flow(packet: &(u32, u32)) -> u32 {
        packet.0
    }

    fn process(&mut self, state: &mut Self::State, packet: (u32, u32)) -> Option<(u32, u32)> {
        state.with_mut(|_| ());
        Some(packet)
    }
}

/// Flows 0 and 2 have the same home, so the second worker has to borrow.
const PACKETS: [(u32, u32); 4] = [(0, 0), (2, 0), (0, 1), (2, 1)];

fn check(policy: Policy, body: fn(Policy, Dispatcher<Count>, Vec<Worker<Count>>)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(2);
    model.check(move || {
        let options = Options {
            policy,
            workers: 2,
            bundles: 4,
            capacity: 64,
            ..Options::default()
        };
        let (dispatcher, workers) = assemble(&options, |_| Count, |_| UnsafeCell::new(())).unwrap();
        body(policy, dispatcher, workers);
    });
}

/// Steps until there is nothing to do, on a clock by which each packet takes a whole turn.
fn drain(worker: &mut Worker<Count>) {
    let now = Cell::new(0);
    while worker.step(|| now.replace(now.get() + 50_000)).packets > 0 {}
}

fn send(dispatcher: &mut Dispatcher<Count>, packets: &[(u32, u32)]) {
    for &packet in packets {
        dispatcher.try_send(packet).unwrap();
    }
    dispatcher.flush();
}

fn has_rung(worker: &Worker<Count>) -> bool {
    let mut waker = [PollFd::from_borrowed_fd(worker.wakers()[0], PollFlags::IN)];
    poll(&mut waker, Some(&Timespec::default())) == Ok(1)
}

/// Two workers run until they block while the packets are sent. From then on only a worker whose
/// bell has rung may run, so a wake-up that is lost leaves packets behind.
fn hand_over(policy: Policy, mut dispatcher: Dispatcher<Count>, workers: Vec<Worker<Count>>) {
    let serve = |worker: &mut Worker<Count>| {
        drain(worker);
        worker.arm()
    };
    send(&mut dispatcher, &PACKETS[..3]);
    let threads: Vec<_> = (workers.into_iter())
        .map(|mut worker| thread::spawn(move || (serve(&mut worker), worker)))
        .collect();
    send(&mut dispatcher, &PACKETS[3..]);
    let mut workers: Vec<_> = threads.into_iter().map(|t| t.join().unwrap()).collect();
    while let Some((blocked, worker)) = (workers.iter_mut()).find(|(b, w)| !b || has_rung(w)) {
        *blocked = serve(worker);
    }

    let mut back = Vec::new();
    dispatcher.collect(|packet| back.push(packet));
    if policy.keeps_order() {
        back.sort_by_key(|packet| packet.0);
    } else {
        back.sort();
    }
    assert_eq!(back, [(0, 0), (0, 1), (2, 0), (2, 1)]);
    assert_eq!(dispatcher.into_states().len(), 4);
}

#[test]
fn bounded_bundle_hands_over() {
    check(Policy::BoundedBundle, hand_over);
}

#[test]
fn direct_hash_hands_over() {
    check(Policy::DirectHash, hand_over);
}

#[test]
fn packet_handoff_hands_over() {
    check(Policy::PacketHandoff, hand_over);
}

#[test]
fn last_flow_bundle_hands_over() {
    check(Policy::LastFlowBundle, hand_over);
}

/// The paper's race is there, and these models are deep enough to find such a thing.
#[test]
#[should_panic = "left == right"]
fn packet_handoff_can_reorder() {
    check(Policy::PacketHandoff, |_, dispatcher, workers| {
        hand_over(Policy::LastFlowBundle, dispatcher, workers);
    });
}

//! The arbiter's own thread, on the real clock. Nothing here needs the machine to be quick.

use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use fairwire_arbiter::sched::{Departure, Dropped, Rate, Tree};
use fairwire_arbiter::{Arbiter, Client, Dispatchers, Request, Running, SendError};
use fairwire_arbiter::{Settings, Sink, Wait};
use fairwire_testbed::take_turn;

use crate::*;

/// Only a lost wake-up takes this long.
const LOST: Duration = Duration::from_secs(20);

/// Says which thread released each packet.
struct Witness(Sender<(u32, ThreadId)>);

impl Sink for Witness {
    fn depart(&mut self, packet: Departure<u32>) {
        let _ = self.0.send((packet.handle, thread::current().id()));
    }

    fn discard(&mut self, _: Dropped<u32>) {}
}

fn spawn<S: Sink + Send>(tree: &Tree, sink: S, wait: Wait) -> Running<S> {
    let settings = Settings {
        wait,
        ..Settings::default()
    };
    Arbiter::new(tree).unwrap().spawn(sink, &settings).unwrap()
}

fn witnessed(tree: &Tree, wait: Wait) -> (Running<Witness>, Receiver<(u32, ThreadId)>) {
    let (sender, departures) = mpsc::channel();
    (spawn(tree, Witness(sender), wait), departures)
}

fn send_patiently(client: &mut Client, request: Request) {
    let start = Instant::now();
    while let Err(error) = client.send(request) {
        assert!(error == SendError::Full && start.elapsed() < LOST);
        thread::sleep(Duration::from_micros(50));
    }
}

#[test]
fn an_uncontended_client_runs_the_scan_itself() {
    let _turn = take_turn();
    let (arbiter, departures) = witnessed(&link(&[]), Wait::Adaptive);
    let mut client = arbiter.clients().join(weighted(1)).unwrap();
    let mut by_itself = (0..1000).filter(|&handle| {
        thread::sleep(Duration::from_millis(2));
        client.send(request(handle)).unwrap();
        departures.recv_timeout(LOST).unwrap() == (handle, thread::current().id())
    });
    assert!(by_itself.nth(10).is_some());
}

#[test]
fn the_thread_finishes_what_a_client_s_scan_leaves_at_the_link_s_rate() {
    let _turn = take_turn();
    let (arbiter, departures) = witnessed(&link(&[]), Wait::Adaptive);
    let mut client = arbiter.clients().join(weighted(1)).unwrap();
    thread::sleep(Duration::from_millis(20));
    let start = Instant::now();
    // Each lasts a millisecond.
    let requests = (0..=50).map(|n| Request::new(n, 1000 * LEN).unwrap());
    client.send_batch(requests).unwrap();
    for handle in 0..=50 {
        assert_eq!(departures.recv_timeout(LOST).unwrap().0, handle);
    }
    assert!(start.elapsed() >= Duration::from_millis(50));
}

#[test]
fn no_wake_up_is_lost_among_clients_that_come_pause_and_go() {
    let _turn = take_turn();
    for wait in [Wait::Adaptive, Wait::Block, Wait::Metronome] {
        let arbiter = spawn(&link(&[]), (), wait);
        thread::scope(|scope| {
            for seed in 0..3 {
                let clients = arbiter.clients();
                scope.spawn(move || {
                    let mut rng = fastrand::Rng::with_seed(seed);
                    let mut client = clients.join(weighted(1).grants()).unwrap();
                    for handle in 0..500 {
                        if rng.u8(..10) == 0 {
                            client = clients.join(weighted(1).grants()).unwrap();
                        }
                        // Around the time that the arbiter spins for.
                        let pause = Instant::now() + Duration::from_micros(rng.u64(..60));
                        while Instant::now() < pause {}
                        let start = Instant::now();
                        client.send(request(handle)).unwrap();
                        client.wait(LOST);
                        assert!(start.elapsed() < LOST, "{wait}");
                        assert_eq!(replies(&mut client)[0].unwrap().handle, handle);
                    }
                });
            }
        });
    }
}

#[test]
fn dispatcher_threads_send_every_packet_of_every_client_in_order() {
    const PACKETS: u32 = 20_000;
    let _turn = take_turn();
    let mut tree = link(&[1; 4]);
    tree.rate = Rate::MAX;
    let (sink, dispatchers) = Dispatchers::new(2, 256).unwrap();
    let arbiter = spawn(&tree, sink, Wait::Adaptive);
    let dispatchers = dispatchers.into_iter().map(|mut dispatcher| {
        thread::spawn(move || {
            let mut next = [0; 4];
            while dispatcher.wait(LOST) {
                dispatcher.receive(64, |reply| {
                    let packet = reply.unwrap();
                    assert_eq!(packet.handle, next[packet.class.index()]);
                    next[packet.class.index()] += 1;
                });
            }
            next.iter().sum::<u32>()
        })
    });
    let dispatchers = Vec::from_iter(dispatchers);
    thread::scope(|scope| {
        for class in (0..4).map(fairwire_arbiter::sched::ClassId) {
            let mut client = arbiter.clients().join(Options::class(class)).unwrap();
            scope.spawn(move || (0..PACKETS).for_each(|n| send_patiently(&mut client, request(n))));
        }
    });
    drop(arbiter.finish(LOST));
    let sent = dispatchers.into_iter().map(|one| one.join().unwrap());
    assert_eq!(sent.sum::<u32>(), 4 * PACKETS);
}

#[test]
fn an_idle_arbiter_blocks() {
    let _turn = take_turn();
    let (arbiter, departures) = witnessed(&link(&[]), Wait::Adaptive);
    let mut client = arbiter.clients().join(weighted(1)).unwrap();
    client.send_batch((0..100).map(request)).unwrap();
    assert!((0..100).all(|_| departures.recv_timeout(LOST).is_ok()));
    let mut naps = (0..200).map(|_| {
        let before = arbiter.cpu_time();
        thread::sleep(Duration::from_millis(20));
        arbiter.cpu_time() - before
    });
    assert!(naps.any(|used| used.is_zero()));
}

#[test]
fn stopping_hands_back_the_backlog_and_tells_the_clients() {
    let _turn = take_turn();
    let mut tree = link(&[]);
    tree.rate = Rate::MIN;
    let arbiter = spawn(&tree, Record::new(), Wait::Adaptive);
    let mut client = arbiter.clients().join(weighted(1)).unwrap();
    client.send_batch((0..100).map(request)).unwrap();
    let record = arbiter.finish(Duration::from_millis(10));
    assert_eq!(record.len(), 100);
    assert!(record[0].is_ok() && record[99].is_err());
    assert_eq!(client.send(request(0)), Err(SendError::Closed));
}

#[test]
fn every_send_that_is_accepted_during_the_close_is_handed_back() {
    let _turn = take_turn();
    for was_polled in [false, true] {
        let mut arbiter = Arbiter::new(&link(&[])).unwrap();
        let mut client = join(&arbiter, weighted(1));
        if was_polled {
            client.send(request(9)).unwrap();
            arbiter.scan(Nanos(0), &mut ());
        }
        // The iterator runs inside the send, so the close falls between the two requests.
        let mut record = Record::new();
        let requests = (0..2).map(|handle| {
            if handle == 1 {
                arbiter.close(&mut record);
            }
            request(handle)
        });
        assert_eq!(client.send_batch(requests).unwrap().accepted, 1);
        assert!(matches!(record[..], [Err(Dropped { handle: 0, .. })]));
        assert_eq!(client.send(request(2)), Err(SendError::Closed));
    }

    for _ in 0..200 {
        let arbiter = spawn(&link(&[]), Record::new(), Wait::Adaptive);
        let mut client = arbiter
            .clients()
            .join(weighted(1).capacity(1 << 16))
            .unwrap();
        let (started, start) = mpsc::channel();
        let sender = thread::spawn(move || {
            started.send(()).unwrap();
            let sends = std::iter::repeat_with(|| client.send(request(0)));
            let sends = sends.take_while(|&sent| sent != Err(SendError::Closed));
            sends.flatten().count()
        });
        start.recv().unwrap();
        let record = arbiter.stop();
        assert_eq!(sender.join().unwrap(), record.len());
    }
}

struct Faulty;

impl Sink for Faulty {
    fn depart(&mut self, _: Departure<u32>) {
        std::panic::resume_unwind(Box::new("the sink's fault"));
    }

    fn discard(&mut self, _: Dropped<u32>) {}
}

#[test]
fn a_sink_that_panics_closes_the_arbiter_in_whichever_thread() {
    let _turn = take_turn();
    for wait in [Wait::Busy, Wait::Adaptive] {
        let arbiter = spawn(&link(&[]), Faulty, wait);
        let join = |options| arbiter.clients().join(options);
        let mut waiter = join(weighted(1).grants()).unwrap();
        let mut client = join(weighted(1)).unwrap();
        // Long enough for an adaptive arbiter to leave the scan to its clients.
        thread::sleep(Duration::from_millis(20));
        let _ = std::panic::catch_unwind(AssertUnwindSafe(|| client.send(request(0))));
        assert!(!waiter.wait(LOST));
        assert_eq!(client.send(request(1)), Err(SendError::Closed));
        assert!(join(weighted(1)).is_err());
        assert!(std::panic::catch_unwind(AssertUnwindSafe(|| arbiter.stop())).is_err());
    }
}

//! The real clients, scan and hand-over under loom, with a clock that stands still.

use fairwire_metronome::Queue;
use fairwire_sched::{Departure, Dropped, Rate, Tree, Weight};
use loom::thread;

use super::{Sentry, Watch};
use crate::{Arbiter, Client, Options, Request};

type Record = Vec<Result<Departure<u32>, Dropped<u32>>>;

fn model(preemptions: usize, body: impl Fn() + Sync + Send + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

/// A link on which several one-byte packets start in the same nanosecond.
fn arbiter() -> Arbiter {
    let mut tree = Tree::new(Rate::MAX);
    tree.limits.packets = 8;
    Arbiter::new(&tree).unwrap()
}

fn join(arbiter: &Arbiter) -> Client {
    let options = Options::weighted(Weight::ONE).capacity(4);
    arbiter.clients().join(options).unwrap()
}

/// An arbiter with one client, which it polls or has yet to hear from.
fn with_client(is_polled: bool) -> (Arbiter, Client) {
    let mut arbiter = arbiter();
    let mut client = join(&arbiter);
    if is_polled {
        client.send(Request::new(0, 1).unwrap()).unwrap();
        arbiter.scan(fairwire_sched::Nanos(0), &mut ());
        assert_eq!(arbiter.active_clients(), 1);
    }
    (arbiter, client)
}

fn send_in_thread(mut client: Client, handle: u32) -> thread::JoinHandle<Client> {
    thread::spawn(move || {
        client.send(Request::new(handle, 1).unwrap()).unwrap();
        client
    })
}

fn post(arbiter: Arbiter) -> Sentry<Record> {
    let mut sentry = Watch::post(arbiter, Record::new(), 0, || 0).unwrap();
    sentry.limit = fairwire_mailbox::ReadLimit::new(0);
    sentry
}

/// What the thread does before it blocks.
fn work(sentry: &mut Sentry<Record>) {
    while sentry.poll(0).more || !sentry.arm() {
        thread::yield_now();
    }
}

/// Lets the thread run again only if it has been woken, and returns the handles that have left.
fn outcome(mut sentry: Sentry<Record>) -> Vec<u32> {
    if sentry.watch.event.clear() > 0 {
        work(&mut sentry);
    }
    let desk = sentry.watch.desk.try_lock().unwrap().take().unwrap();
    let mut handles = Vec::from_iter(desk.sink.iter().flatten().map(|packet| packet.handle));
    handles.sort_unstable();
    handles
}

#[test]
fn a_request_sent_while_the_thread_falls_asleep_is_served() {
    for was_polled in [false, true] {
        model(3, move || {
            let (arbiter, client) = with_client(was_polled);
            let mut sentry = post(arbiter);
            let sender = send_in_thread(client, 1);
            work(&mut sentry);
            let _client = sender.join().unwrap();
            assert_eq!(outcome(sentry), [1]);
        });
    }
}

#[test]
fn a_send_that_overlaps_the_close_is_refused_or_handed_back() {
    for was_polled in [false, true] {
        model(3, move || {
            let (mut arbiter, mut client) = with_client(was_polled);
            let sender = thread::spawn(move || {
                let requests = [1, 2].map(|handle| Request::new(handle, 1).unwrap());
                client.send_batch(requests).map_or(0, |sent| sent.accepted)
            });
            let mut record = Record::new();
            arbiter.close(&mut record);
            assert_eq!(sender.join().unwrap(), record.len());
        });
    }
}

#[test]
fn two_clients_that_race_to_scan_are_both_served() {
    model(3, || {
        let arbiter = arbiter();
        let (first, second) = (join(&arbiter), join(&arbiter));
        let mut sentry = post(arbiter);
        work(&mut sentry);
        let senders = [send_in_thread(first, 1), send_in_thread(second, 2)];
        let _clients = senders.map(|sender| sender.join().unwrap());
        assert_eq!(outcome(sentry), [1, 2]);
    });
}

#[test]
fn a_request_sent_while_the_thread_wakes_on_its_timer_is_served() {
    model(3, || {
        let (arbiter, client) = with_client(false);
        let mut sentry = post(arbiter);
        work(&mut sentry);
        let sender = send_in_thread(client, 1);
        work(&mut sentry);
        let _client = sender.join().unwrap();
        assert_eq!(outcome(sentry), [1]);
    });
}

//! Dispatchers and grants, in virtual time.

use std::time::Duration;

use fairwire_arbiter::sched::{Cause, ClassId, Nanos, Packet, Queue};
use fairwire_arbiter::{Arbiter, Dispatcher, Dispatchers, Error, Options, Reply, Request};

use crate::*;

fn received(dispatcher: &mut Dispatcher) -> Vec<Reply> {
    let mut replies = Vec::new();
    // One at a time, so that a note is parted from its packet.
    while dispatcher.receive(1, |reply| replies.push(reply)) == 1 {}
    replies
}

#[test]
fn each_class_stays_with_one_dispatcher_and_in_order() {
    let mut arbiter = Arbiter::new(&link(&[1; 12])).unwrap();
    let (mut sink, mut dispatchers) = Dispatchers::new(3, 512).unwrap();
    let requests = (0..480).map(|n| Request::for_class(n, ClassId(n % 12), LEN).unwrap());
    join(&arbiter, Options::many_classes())
        .send_batch(requests)
        .unwrap();
    run_out(&mut arbiter, 0, &mut sink);
    let mut classes = 0;
    for replies in dispatchers.iter_mut().map(received) {
        assert!(replies.len() >= 120, "the load is uneven");
        for class in 0..12 {
            let own = replies.iter().flatten().filter(|one| one.class.0 == class);
            let own = Vec::from_iter(own.map(|one| one.handle));
            assert!(own.is_empty() || own.iter().copied().eq((class..480).step_by(12)));
            classes += usize::from(!own.is_empty());
        }
    }
    assert_eq!(classes, 12);
    assert!(matches!(Dispatchers::new(0, 16), Err(Error::NoDispatchers)));
}

#[test]
fn a_full_dispatcher_pauses_the_link_and_loses_no_drop() {
    let mut tree = link(&[1]);
    tree.classes[0].queue = Queue::Fifo { limit: 40 };
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let (mut sink, mut dispatchers) = Dispatchers::new(1, 16).unwrap();
    let packets = (0..100).map(|n| Packet::new(u32::MAX - n, ClassId(0), LEN));
    arbiter.scan_with(Nanos(0), packets, &mut sink);
    assert_eq!(arbiter.scan(Nanos(1000 * US), &mut sink).released, 0);

    let mut replies = Vec::new();
    for _ in 0..20 {
        replies.extend(received(&mut dispatchers[0]));
        arbiter.scan(Nanos(1000 * US), &mut sink);
    }
    let sent = replies.iter().flatten().map(|one| u32::MAX - one.handle);
    assert!(sent.eq(0..40));
    let dropped = replies.iter().filter_map(|one| one.err());
    let dropped = dropped.map(|one| (u32::MAX - one.handle, one.len, one.cause));
    assert!(dropped.eq((40..100).map(|n| (n, LEN, Cause::Limit))));
}

#[test]
fn a_stuck_dispatcher_ends_in_full_mailboxes_and_not_in_endless_memory() {
    let mut tree = link(&[1]);
    tree.limits.packets = 10;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let (mut sink, mut dispatchers) = Dispatchers::new(1, 16).unwrap();
    let mut client = join(&arbiter, Options::many_classes());
    let flood = std::iter::repeat(Request::for_class(0, ClassId(0), LEN).unwrap());
    let mut accepted = 0;
    while let Ok(receipt) = client.send_batch(flood.clone()) {
        accepted += receipt.accepted;
        assert!(accepted < 100_000);
        arbiter.scan(Nanos(0), &mut sink);
    }
    arbiter.close(&mut sink);
    drop(sink);
    assert!(dispatchers[0].wait(Duration::MAX));
    assert_eq!(received(&mut dispatchers[0]).len(), accepted);
    assert!(!dispatchers[0].wait(Duration::MAX));
}

#[test]
fn grants_and_marks_go_to_the_client_and_not_to_the_sink() {
    let mut tree = link(&[1]);
    tree.classes[0].queue = Queue::FlowCodel;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let options = Options::class(ClassId(0)).capacity(4096).grants();
    let mut client = join(&arbiter, options);
    let requests = (0..3000).map(|n| Request::new(n, 12_500).unwrap().with_flow(1, true));
    client.send_batch(requests).unwrap();
    let mut record = Record::new();
    arbiter.scan(Nanos(0), &mut record);
    assert_eq!(replies(&mut client).len(), 1);
    run_out(&mut arbiter, 0, &mut record);
    let grants = Vec::from_iter(replies(&mut client).into_iter().flatten());
    assert!(grants.iter().map(|grant| grant.handle).eq(1..3000));
    assert!(grants.iter().any(|grant| grant.marked) && record.is_empty());
}

#[test]
fn a_client_that_ignores_its_grants_holds_up_nobody() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let options = weighted(1).capacity(64).grants();
    let [mut slow, mut quick] = [options; 2].map(|options| join(&arbiter, options));
    let (mut asked, mut granted) = (0, 0);
    for step in 0..1000 {
        asked += fill(&mut slow, 0);
        fill(&mut quick, 1);
        arbiter.scan(Nanos(step * 10 * US), &mut ());
        granted += replies(&mut quick).len();
    }
    assert!(asked <= 5 * 64, "{asked}");
    assert!(granted + asked >= 9_980, "the link idled");
    assert!(
        arbiter.active_clients() <= 1,
        "the slow client is still polled"
    );

    // Reading its grants is enough to get it going again.
    let mut late = 0;
    for step in 1000..1200 {
        late += replies(&mut slow).len();
        arbiter.scan(Nanos(step * 10 * US), &mut ());
    }
    assert_eq!(late, asked);
}

//! Clients that join, fall silent and leave.

use fairwire_arbiter::sched::{Cause, ClassId, Nanos};
use fairwire_arbiter::{Arbiter, Error, Options, Request, SendError};

use crate::*;

#[test]
fn silent_clients_are_not_read_and_are_heard_again() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let options = weighted(1).capacity(16);
    let mut clients = Vec::from_iter((0..10_000).map(|_| join(&arbiter, options)));
    let mut record = Record::new();
    arbiter.scan(Nanos(0), &mut record);
    assert_eq!(arbiter.active_clients(), 0);

    for client in &mut clients {
        client.send(request(0)).unwrap();
    }
    assert_eq!(arbiter.scan(Nanos(0), &mut record).collected, 10_000);
    for millisecond in 1..=20 {
        clients[0].send(request(1)).unwrap();
        arbiter.scan(Nanos(millisecond * 1000 * US), &mut record);
    }
    assert_eq!(arbiter.active_clients(), 1);

    clients[9_999].send(request(2)).unwrap();
    run_out(&mut arbiter, 21_000 * US, &mut record);
    assert_eq!([0, 1, 2].map(|n| count(&record, n)), [10_000, 20, 1]);
}

#[test]
fn clients_that_wait_for_the_link_are_not_read() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut clients = Vec::from_iter((0..100).map(|_| join(&arbiter, weighted(1))));
    assert!(clients.iter_mut().all(|client| fill(client, 0) == 512));
    arbiter.scan(Nanos(0), &mut ());
    assert_eq!((arbiter.active_clients(), arbiter.queued()), (0, 51_199));
}

#[test]
fn a_client_s_packets_outlive_it_and_its_class_is_used_again() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    for round in 0..50 {
        let (mut record, now) = (Record::new(), round * 1000 * US);
        let mut client = join(&arbiter, weighted(1).capacity(16));
        fill(&mut client, 0);
        arbiter.scan(Nanos(now), &mut record);
        fill(&mut client, 1);
        drop(client);
        run_out(&mut arbiter, now, &mut record);
        assert_eq!((count(&record, 0), count(&record, 1)), (16, 16));
        assert!(record.iter().flatten().all(|one| one.class.0 == 0));
        assert_eq!(arbiter.active_clients(), 0);
    }
}

#[test]
fn a_drop_is_never_blamed_on_a_client_that_joined_after_its_sender_left() {
    let mut tree = link(&[1, 1]);
    tree.limits.packets = 300;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let [old, new] = [0, 1].map(|n| Request::for_class(n, ClassId(n), LEN).unwrap());
    let (mut port, options) = (Port::default(), Options::many_classes());
    for _ in 0..100 {
        join(&arbiter, options).send_batch([old; 3]).unwrap();
        arbiter.scan(Nanos(0), &mut port);
    }
    let mut newcomers = Vec::from_iter((0..100).map(|_| join(&arbiter, options)));
    for client in &mut newcomers {
        client.send(new).unwrap();
    }
    assert_eq!(arbiter.scan(Nanos(0), &mut port).dropped, 100);
    assert!(
        newcomers
            .iter_mut()
            .all(|one| one.send(new).unwrap().dropped == 0)
    );
}

#[test]
fn closing_hands_back_every_packet_and_refuses_more() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut client = join(&arbiter, weighted(1).aggregate(2 * LEN));
    client.send_batch((0..10).map(request)).unwrap();
    let mut port = Port {
        room: 1,
        ..Port::default()
    };
    arbiter.scan(Nanos(0), &mut port);
    client.send(request(10)).unwrap();
    let mut unseen = join(&arbiter, weighted(1));
    unseen.send(request(11)).unwrap();

    arbiter.close(&mut port);
    let drained = port.record.iter().filter_map(|one| one.err());
    assert!(drained.clone().all(|one| one.cause == Cause::Drained));
    let mut drained = Vec::from_iter(drained.map(|one| one.handle));
    drained.sort_unstable();
    assert_eq!(drained, Vec::from_iter(1..12));
    assert_eq!(client.send(request(0)), Err(SendError::Closed));
    assert!(matches!(
        arbiter.clients().join(weighted(1)),
        Err(Error::Closed)
    ));

    drop((client, unseen));
    arbiter.scan(Nanos(US), &mut port);
    arbiter.close(&mut port);
    assert_eq!((port.record.len(), arbiter.next_departure()), (12, None));
}

#[test]
fn dropping_the_arbiter_tells_its_clients() {
    let mut client = join(&Arbiter::new(&link(&[])).unwrap(), weighted(1).grants());
    assert_eq!(client.send(request(0)), Err(SendError::Closed));
    assert!(!client.wait(std::time::Duration::MAX));
}

//! What a client that is too fast sees, and what it can't do to the others.

use fairwire_arbiter::sched::{Cause, ClassId, MAX_LEN, Nanos, Queue};
use fairwire_arbiter::{Arbiter, Error, Options, Request, SendError};

use crate::*;

#[test]
fn a_full_mailbox_says_so_at_once_and_loses_nothing() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut client = join(&arbiter, weighted(1).capacity(64));
    let mut requests = (0..200).map(request);
    assert_eq!(client.send_batch(&mut requests).unwrap().accepted, 64);
    assert_eq!(client.send(request(0)), Err(SendError::Full));

    let mut record = Record::new();
    arbiter.scan(Nanos(0), &mut record);
    assert_eq!(client.send_batch(&mut requests).unwrap().accepted, 64);
    // The arbiter takes no more until the link has made room.
    assert_eq!(arbiter.scan(Nanos(US), &mut record).collected, 0);
    assert_eq!(client.send_batch(&mut requests), Err(SendError::Full));

    run_out(&mut arbiter, US, &mut record);
    assert_eq!(handles(&record), Vec::from_iter(0..128));
    assert_eq!(record[127].unwrap().at, Nanos(127 * US));
}

#[test]
fn a_drop_is_reported_on_the_next_send_of_its_own_client() {
    let mut tree = link(&[1, 1]);
    tree.classes[0].queue = Queue::Fifo { limit: 10 };
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let [mut loser, mut other] = [0, 1].map(|class| join(&arbiter, Options::class(ClassId(class))));
    assert_eq!(loser.send_batch((0..13).map(request)).unwrap().dropped, 0);
    let mut record = Record::new();
    assert_eq!(arbiter.scan(Nanos(0), &mut record).dropped, 3);
    let dropped = record.iter().filter_map(|one| one.err());
    let dropped = dropped.map(|one| (one.handle, one.cause));
    assert!(dropped.eq([10, 11, 12].map(|handle| (handle, Cause::Limit))));
    assert_eq!(other.send(request(0)).unwrap().dropped, 0);
    assert_eq!(loser.send(request(0)).unwrap().dropped, 3);
    assert_eq!(loser.send(request(0)).unwrap().dropped, 0);
}

#[test]
fn a_flood_takes_nothing_from_another_class_in_the_same_mailbox() {
    let mut tree = link(&[1, 1]);
    tree.limits.packets = 100;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let mut port = join(&arbiter, Options::many_classes().capacity(256));
    let [flood, light] = [0, 1].map(|n| Request::for_class(n, ClassId(n), LEN).unwrap());
    let mut record = Record::new();
    for step in 0..500 {
        port.send_batch([flood; 200]).unwrap();
        port.send(light).unwrap();
        arbiter.scan(Nanos(step * 10 * US), &mut record);
    }
    run_out(&mut arbiter, 5000 * US, &mut record);
    assert_eq!(count(&record, 1), 500);
    assert!(record.iter().filter(|one| one.is_err()).count() > 90_000);
}

#[test]
fn values_out_of_range_are_refused_by_name() {
    let message = |error: Error| error.to_string();
    assert!(Request::new(Request::MAX_HANDLE, MAX_LEN).is_ok());
    assert_eq!(
        Request::new(1 << 23, 1).map_err(message),
        Err("a handle must be at most 8388607, not 8388608".into())
    );
    assert!(matches!(Request::new(0, 0), Err(Error::Length(0))));
    assert!(matches!(
        Request::new(0, MAX_LEN + 1),
        Err(Error::Length(_))
    ));
    let beyond = Request::for_class(0, ClassId(u32::MAX), 1);
    assert!(matches!(beyond, Err(Error::Class(_))));

    let mut tree = link(&[1, 1]);
    tree.classes[1].parent = Some(ClassId(0));
    let arbiter = Arbiter::new(&tree).unwrap();
    let refusal = |options| message(arbiter.clients().join(options).err().unwrap());
    for class in [0, 2] {
        let expected = format!("class {class} is not a leaf of the tree");
        assert_eq!(refusal(Options::class(ClassId(class))), expected);
    }
    for capacity in [0, usize::MAX] {
        assert!(refusal(weighted(1).capacity(capacity)).starts_with("a mailbox must hold"));
    }
}

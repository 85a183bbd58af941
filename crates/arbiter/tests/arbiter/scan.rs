//! What a scan collects, and when it releases.

use fairwire_arbiter::sched::{Cause, ClassId, Kind, Nanos, Packet, Queue, Rate};
use fairwire_arbiter::{Arbiter, Options, Request};

use crate::*;

#[test]
fn packets_leave_in_order_at_the_rate_of_the_link() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut client = join(&arbiter, weighted(1));
    client.send_batch((0..100).map(request)).unwrap();
    let mut record = Record::new();
    let scan = arbiter.scan(Nanos(9 * US), &mut record);
    assert_eq!((scan.collected, scan.released, scan.dropped), (100, 1, 0));
    run_out(&mut arbiter, 9 * US, &mut record);
    let left = record.iter().flatten().map(|one| (one.handle, one.at.0));
    assert!(left.eq((0..100).map(|n| (n, (9 + u64::from(n)) * US))));
}

#[test]
fn every_request_is_collected_before_the_first_decision() {
    let mut tree = link(&[1, 1]);
    tree.classes[1].priority = 0;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let mut clients = [0, 1].map(|class| join(&arbiter, Options::class(ClassId(class))));
    clients[0].send(request(0)).unwrap();
    clients[1].send(request(1)).unwrap();
    let mut record = Record::new();
    run_out(&mut arbiter, 0, &mut record);
    assert_eq!(handles(&record), [1, 0]);
}

/// The split between two floods weighted 10 to 1, when scans come `gap` nanoseconds apart.
fn split(kind: Kind, rate: Rate, gap: u64) -> f64 {
    let mut tree = link(&[]);
    (tree.algorithm, tree.rate) = (kind, rate);
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let mut clients = [10, 1].map(|weight| join(&arbiter, weighted(weight)));
    let (mut record, mut now) = (Record::new(), 0);
    while record.len() < 100_000 {
        fill(&mut clients[0], 0);
        fill(&mut clients[1], 1);
        arbiter.scan(Nanos(now), &mut record);
        now += gap;
    }
    count(&record, 0) as f64 / count(&record, 1) as f64
}

#[test]
fn weights_hold_whether_the_link_or_the_arbiter_is_the_limit() {
    for kind in [Kind::Drr, Kind::Wf2qPlus, Kind::Qfq, Kind::QfqPlus] {
        for (rate, gap) in [(link(&[]).rate, 20 * US), (Rate::MAX, 1000 * US)] {
            let ratio = split(kind, rate, gap);
            assert!(
                (ratio / 10.0 - 1.0).abs() < 0.005,
                "{kind} {rate:?}: {ratio}"
            );
        }
    }
}

#[test]
fn a_client_of_one_class_cannot_name_another() {
    let mut arbiter = Arbiter::new(&link(&[1, 1, 1])).unwrap();
    let named = Request::for_class(0, ClassId(2), LEN).unwrap();
    join(&arbiter, Options::class(ClassId(1)))
        .send(named)
        .unwrap();
    let mut record = Record::new();
    run_out(&mut arbiter, 0, &mut record);
    assert_eq!(record[0].unwrap().class, ClassId(1));
}

#[test]
fn a_request_without_a_real_class_is_dropped_as_invalid() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let unknown = Request::for_class(1, ClassId(9), LEN).unwrap();
    let mut client = join(&arbiter, Options::many_classes());
    client.send_batch([request(0), unknown]).unwrap();
    let mut record = Record::new();
    run_out(&mut arbiter, 0, &mut record);
    let causes = record.iter().map(|one| one.unwrap_err().cause);
    assert!(causes.eq([Cause::Invalid; 2]));
}

#[test]
fn the_holder_s_packets_follow_those_in_mailboxes() {
    let mut arbiter = Arbiter::new(&link(&[1])).unwrap();
    let mut client = join(&arbiter, Options::class(ClassId(0)));
    client.send(request(1)).unwrap();
    let mut record = Record::new();
    let own = Packet::new(u32::MAX, ClassId(0), LEN);
    arbiter.scan_with(Nanos(0), [own], &mut record);
    run_out(&mut arbiter, 0, &mut record);
    assert_eq!(handles(&record), [1, u32::MAX]);
}

#[test]
fn flows_and_ecn_reach_a_class_with_flow_queues() {
    let mut tree = link(&[1]);
    tree.classes[0].queue = Queue::FlowCodel;
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let mut client = join(&arbiter, Options::many_classes().capacity(4096));
    let of_flow = |flow| {
        let request = Request::for_class(flow, ClassId(0), 12_500).unwrap();
        request.with_flow(flow, true)
    };
    client.send_batch([of_flow(1); 3000]).unwrap();
    client.send(of_flow(2)).unwrap();
    let mut record = Record::new();
    run_out(&mut arbiter, 0, &mut record);
    assert!(handles(&record)[..3].contains(&2), "the sparse flow waited");
    assert_eq!(handles(&record).len(), 3001);
    assert!(record.iter().flatten().any(|one| one.marked));
}

#[test]
fn a_port_with_no_room_pauses_the_link() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut client = join(&arbiter, weighted(1));
    client.send_batch((0..50).map(request)).unwrap();
    let mut port = Port::default();
    assert_eq!(arbiter.scan(Nanos(0), &mut port).released, 0);
    port.room = 7;
    assert_eq!(arbiter.scan(Nanos(100 * US), &mut port).released, 7);
    assert_eq!(arbiter.queued(), 43);
    port.room = 100;
    run_out(&mut arbiter, 100 * US, &mut port);
    assert_eq!(handles(&port.record), Vec::from_iter(0..50));
}

#[test]
fn an_aggregate_takes_one_decision_and_the_time_of_all_its_packets() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut client = join(&arbiter, weighted(1).aggregate(4 * LEN));
    client.send_batch((0..10).map(request)).unwrap();
    let mut record = Record::new();
    assert_eq!(arbiter.scan(Nanos(0), &mut record).released, 4);
    assert_eq!(arbiter.queued(), 2);
    run_out(&mut arbiter, 0, &mut record);
    assert_eq!(handles(&record), Vec::from_iter(0..10));
    let times = record.iter().flatten().map(|one| one.at.0 / US);
    assert!(times.eq([0, 0, 0, 0, 4, 4, 4, 4, 8, 8]));
    assert!(record.iter().flatten().all(|one| one.len == LEN));
}

#[test]
fn aggregation_gains_a_client_no_share() {
    let mut arbiter = Arbiter::new(&link(&[])).unwrap();
    let mut clients = [weighted(1).aggregate(1500), weighted(1)].map(|one| join(&arbiter, one));
    let mut record = Record::new();
    for step in 0..1000 {
        fill(&mut clients[0], 0);
        fill(&mut clients[1], 1);
        arbiter.scan(Nanos(step * 20 * US), &mut record);
    }
    assert!(record.len() > 19_900);
    assert!(count(&record, 0).abs_diff(count(&record, 1)) < 50);
}

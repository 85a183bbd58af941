//! Bounds on memory and work, and frames that make no sense.

use fairwire_inspect::Options;

use crate::deep::{gzip, looking_for, response};
use crate::traffic::*;

#[test]
fn a_flood_of_flows_fills_the_table_but_spares_a_named_flow() {
    let mut probe = Probe::new(Options {
        max_flows: 64,
        ..Options::default()
    });
    probe.add(&ends().udp(&dns_query("kept.example")));
    for number in 2..5000 {
        probe.add(&Ends::numbered(number).syn());
    }
    assert_eq!(probe.tracker.ended().len(), 4999 - 64);
    assert_eq!(probe.inspector.stats().evicted_flows, 4999 - 64);
    assert_eq!(probe.finish()[0].host(), Some("kept.example"));
}

#[test]
fn a_table_full_of_named_flows_sheds_new_ones_until_they_are_idle() {
    let mut probe = Probe::new(Options {
        max_flows: 16,
        ..Options::default()
    });
    let query = |number| Ends::numbered(number).udp(&dns_query("a.example"));
    assert_eq!(
        (0..20)
            .filter_map(|number| probe.add(&query(number)))
            .count(),
        16
    );
    assert_eq!(probe.inspector.stats().shed_packets, 4);
    probe.now = 11 * SECOND;
    assert!(probe.add(&query(20)).is_some());
}

#[test]
fn holes_stay_within_the_memory_of_a_flow_and_of_all() {
    let mut probe = Probe::new(Options {
        flow_memory: 64 << 10,
        total_memory: 256 << 10,
        ..looking_for(&["needle"], &[])
    });
    let mut holes = |ends: Ends, most| {
        for index in 0..200 {
            probe.add(&ends.tcp(2000 * index, &[b'x'; 1000]).build());
            assert!(probe.inspector.stats().memory <= most);
        }
        probe.add(&ends.tcp(500_000, b"needle").build());
    };
    holes(Ends::numbered(0), 64 << 10);
    (1..40).for_each(|number| holes(Ends::numbered(number), 256 << 10));
    let found = probe
        .finish()
        .iter()
        .filter(|flow| flow.matches() == [0])
        .count();
    assert!((10..40).contains(&found));
    assert_eq!(probe.inspector.stats().shed_flows, 40 - found as u64);
}

#[test]
fn a_bomb_is_cut_short_in_constant_memory_and_the_stream_goes_on() {
    let bomb = [
        gzip(&vec![0; 4 << 20]).repeat(100),
        gzip(&b"deep".repeat(9)),
    ]
    .concat();
    let stream = [
        response("gzip", &bomb, None),
        response("identity", b"after", None),
    ]
    .concat();
    let mut probe = Probe::new(looking_for(&["deepdeep", "after"], &[]));
    let mut most = 0;
    for frame in ends().segments(&stream, 1460) {
        probe.add(&frame);
        most = most.max(probe.inspector.stats().memory);
    }
    assert!((32 << 10..64 << 10).contains(&most), "{most}");
    assert_eq!(probe.finish()[0].matches(), [1]);
    assert_eq!(probe.inspector.stats().shed_bodies, 1);
}

#[test]
fn datagrams_that_never_become_whole_are_given_up() {
    let mut probe = Probe::new(Options::default());
    for id in 0..10_000 {
        probe.add(&fragments(&ends().udp(&[0; 64]), id, 32)[0]);
    }
    assert!(probe.inspector.stats().broken_datagrams > 5000);
    assert_eq!(probe.finish()[0].packets(), 10_000);
}

#[test]
fn an_unknown_flow_is_given_up_on() {
    let mut probe = Probe::new(Options::default());
    for ends in [ends(), ends().back()] {
        probe.add_all(&ends.segments(&vec![0xee; 100_000], 1000));
        probe.add_all(&vec![ends.udp(&[0xee; 100]); 100]);
    }
    assert_eq!((probe.jobs, probe.inspector.stats().memory), (4 * 16, 0));
}

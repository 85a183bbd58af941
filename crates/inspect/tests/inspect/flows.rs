//! What makes frames one flow, and when a flow ends.

use std::collections::HashSet;

use fairwire_inspect::{App, Options};
use fairwire_packet::build::Frame;

use crate::traffic::*;

#[test]
fn a_vlan_tag_in_one_direction_only_is_one_flow() {
    let Ends(client, server) = ends();
    let mut probe = Probe::new(Options::default());
    let frames = [
        Frame::udp(client, server).build(),
        Frame::udp(server, client).vlan(7).build(),
        Frame::udp(client, server).vlan(7).vlan(8).pppoe().build(),
        Frame::udp(server, client).mpls(100).mpls(200).build(),
    ];
    let hashes: HashSet<_> = frames.iter().map(|frame| probe.add(frame)).collect();
    let flows = probe.finish();
    assert_eq!((flows.len(), hashes.len()), (1, 1));
    let ends = [client, server].map(|end| (end.ip(), Some(end.port())));
    let bytes = frames.iter().map(|frame| frame.len() as u64).sum();
    assert_eq!(
        (flows[0].ends(), flows[0].packets(), flows[0].bytes()),
        (ends, 4, bytes)
    );
}

#[test]
fn fragments_follow_their_datagram_and_hosts_still_spread() {
    const WORKERS: usize = 8;
    let (mut random, mut probe) = (fastrand::Rng::with_seed(1), Probe::new(Options::default()));
    let (mut frames, mut load) = (Vec::new(), [0; WORKERS]);
    for host in 0..800 {
        let ends = Ends::numbered(host);
        let hash = probe.add(&ends.back().udp(b"?")).unwrap();
        load[hash as usize % WORKERS] += 1;
        // Every host uses the same identification.
        let pieces = fragments(
            &ends.udp(&dns_query(&format!("host-{host:03}.example"))),
            1,
            16,
        );
        frames.extend(pieces.into_iter().map(|piece| (piece, hash)));
    }
    random.shuffle(&mut frames);
    for (frame, hash) in &frames {
        assert!(probe.add(frame).is_none_or(|found| found == *hash));
    }
    let flows = probe.finish();
    assert_eq!(flows.len(), 800);
    for (host, flow) in flows.iter().enumerate() {
        assert_eq!(flow.host(), Some(&*format!("host-{host:03}.example")));
        assert_eq!(flow.packets(), 4);
    }
    assert!(
        load.iter().all(|hosts| (60..140).contains(hosts)),
        "{load:?}"
    );
}

#[test]
fn ipv6_fragments_join_behind_extension_headers() {
    let ends = Ends::ipv6();
    let mut frames = fragments(&ends.udp(&dns_query("six.example")), 9, 8);
    frames.reverse();
    frames.push(ends.back().udp(b"!"));
    assert_eq!(name(&frames), named(App::Dns, "six.example"));
    assert_eq!(flows(&frames)[0].packets(), frames.len() as u64);
}

#[test]
fn ipv6_fragments_may_repeat_and_come_late_but_not_overlap() {
    let query = Ends::ipv6().udp(&dns_query("six.example"));
    let (short, long) = (fragments(&query, 9, 8), fragments(&query, 9, 16));
    for (first, host) in [(&long[0], Some("six.example")), (&short[0], None)] {
        let mut probe = Probe::new(Options::default());
        probe.add(first);
        probe.now = 59 * SECOND;
        assert_eq!(probe.add_all(&long).finish()[0].host(), host);
    }
}

#[test]
fn fragments_without_a_first_count_to_a_flow_without_ports() {
    let mut probe = Probe::new(Options::default());
    let flows = probe
        .add_all(&fragments(&ends().udp(&[0; 100]), 1, 40)[1..])
        .finish();
    assert_eq!(
        (flows.len(), flows[0].packets(), flows[0].ends()[0].1),
        (1, 2, None)
    );
    assert_eq!(probe.inspector.stats().broken_datagrams, 1);
}

/// `frame` in each kind of tunnel.
fn tunnels(frame: &[u8]) -> Vec<Vec<u8>> {
    let (Ends(near, far), packet) = (Ends::numbered(99), &frame[14..]);
    let ip = |protocol, header: &[u8], inner: &[u8]| {
        Frame::ip(near.ip(), far.ip(), protocol)
            .payload(&[header, inner].concat())
            .build()
    };
    let udp = |port, header: &[u8], inner: &[u8]| {
        Ends(near, (far.ip(), port).into()).udp(&[header, inner].concat())
    };
    vec![
        ip(47, &[0, 0, 8, 0], packet),
        ip(47, &[0x30, 0, 0x65, 0x58, 0, 0, 0, 1, 0, 0, 0, 2], frame),
        ip(4, &[], packet),
        udp(4789, &[8, 0, 0, 0, 0, 0, 5, 0], frame),
        udp(2152, &[0x30, 255, 0, 0, 0, 0, 0, 1], packet),
        udp(
            2152,
            &[0x34, 255, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0x85, 1, 0, 9, 0],
            packet,
        ),
    ]
}

#[test]
fn flows_are_found_inside_tunnels_and_their_fragments() {
    let inner = ends()
        .tcp(0, &record(&hello("inner.example", 300, None)))
        .build();
    let once = tunnels(&inner);
    let twice: Vec<_> = once.iter().flat_map(|frame| tunnels(frame)).collect();
    let halves = fragments(&inner, 5, 240);
    let outside = once.iter().map(|frame| fragments(frame, 1, 128));
    let inside = (0..once.len())
        .map(|kind| (halves.iter().map(|half| tunnels(half).remove(kind))).collect());
    let whole = once.iter().chain(&twice).map(|frame| vec![frame.clone()]);
    for mut frames in whole.chain(outside).chain(inside) {
        frames.push(ends().back().control(1, ACK));
        assert_eq!(name(&frames), named(App::Tls, "inner.example"));
        assert_eq!(flows(&frames)[0].packets(), frames.len() as u64);
    }
}

#[test]
fn a_new_connection_on_the_same_ports_is_a_new_flow() {
    let request = |at, host| ends().tcp(at, &record(&hello(host, 0, None))).build();
    let (syn, again) = (ends().syn(), ends().control(5000, SYN));
    let flows = flows(&[
        syn.clone(),
        syn,
        request(0, "one"),
        again,
        request(5000, "two"),
    ]);
    let hosts: Vec<_> = flows.iter().map(|flow| flow.host()).collect();
    assert_eq!(hosts, [Some("one"), Some("two")]);
}

#[test]
fn idle_flows_end_and_open_connections_outlast_the_others() {
    let mut probe = Probe::new(Options::default());
    let (open, closed) = (Ends::numbered(2), Ends::numbered(3));
    probe.add_all(&[
        ends().udp(b"?"),
        open.tcp(0, b"?").build(),
        closed.tcp(0, b"?").build(),
        closed.control(2, RST),
    ]);
    for (seconds, ended) in [
        (100, vec![]),
        (200, vec![2]),
        (400, vec![0]),
        (8000, vec![1]),
    ] {
        probe.now = seconds * SECOND;
        probe.add_all(&[vec![0; 60], vec![0; 60]]);
        let serials: Vec<_> = probe.tracker.ended().map(|flow| flow.serial()).collect();
        assert_eq!(serials, ended, "after {seconds} s");
    }
    assert_eq!(probe.inspector.stats().memory, 0);
}

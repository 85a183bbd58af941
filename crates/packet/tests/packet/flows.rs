use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use fairwire_packet::build::Frame;
use fairwire_packet::{FlowHasher, Framing, Parser};

use crate::samples::{ethernet, fragment, parse, socket, udp4, udp6, wrapped};

#[test]
fn a_flow_is_its_addresses_protocol_and_ports_under_a_key() {
    let hash = |frame: &[u8]| FlowHasher::new(7).hash(&parse(frame));
    let plain = hash(&udp4().build());
    for frame in wrapped(udp4().dscp(9).ecn(1).macs([4; 6], [6; 6]).len(300)) {
        assert_eq!(hash(&frame.build()), plain);
    }
    let (src, dst) = (socket("192.0.2.1:1000"), socket("198.51.100.2:53"));
    assert_ne!(hash(&Frame::tcp(src, dst).build()), plain);
    assert_ne!(hash(&Frame::udp(dst, src).build()), plain);
    assert_ne!(FlowHasher::new(8).hash(&parse(&udp4().build())), plain);

    let mut other = ethernet(0x88b5, &[0; 46]);
    let before = hash(&other);
    other[11] += 1;
    assert_ne!(hash(&other), before);
}

#[test]
fn flows_that_count_upward_fill_queues_evenly() {
    const FLOWS: u16 = 16_384;
    const QUEUES: usize = 256;
    let ends: [fn(u16) -> SocketAddr; 4] = [
        |n| (Ipv4Addr::LOCALHOST, n).into(),
        |n| (Ipv4Addr::from_bits(u32::from(n) << 8), 80).into(),
        |n| (Ipv6Addr::from_bits(n.into()), 80).into(),
        |n| (Ipv6Addr::from_bits(u128::from(n) << 72), 80).into(),
    ];
    for (seed, end) in (0..).zip(ends) {
        let hasher = FlowHasher::new(seed);
        let frames = (0..FLOWS).flat_map(|n| {
            [
                Frame::udp(end(n), end(FLOWS)),
                Frame::udp(end(FLOWS), end(n)),
            ]
        });
        let hashes: Vec<u32> = frames
            .map(|frame| hasher.hash(&parse(&frame.build())))
            .collect();
        for shift in [0, 24] {
            let mut counts = [0.0; QUEUES];
            hashes
                .iter()
                .for_each(|hash| counts[(hash >> shift) as usize % QUEUES] += 1.0);
            let mean = (hashes.len() / QUEUES) as f64;
            let chi_squared: f64 = counts
                .iter()
                .map(|count| (count - mean) * (count - mean) / mean)
                .sum();
            // 255 degrees of freedom: five standard deviations above the mean.
            assert!(chi_squared < 370.0, "pattern {seed}: {chi_squared}");
        }
    }
}

#[test]
fn interleaved_fragments_take_their_own_datagrams_ports() {
    let hasher = FlowHasher::new(1);
    for host in [socket("192.0.2.1:0").ip(), socket("[2001:db8::1]:0").ip()] {
        let datagram = |id: u16| Frame::udp((host, id).into(), (host, 53).into());
        let mut parser = Parser::new(Framing::Ethernet);
        for (offset, more) in [(0, true), (185, true), (370, false)] {
            for id in 0..30 {
                let summary = parser.parse(&fragment(&datagram(id), id, offset, more));
                assert_eq!(summary.ports(), Some((id, 53)));
                assert_eq!(
                    hasher.hash(&summary),
                    hasher.hash(&parse(&datagram(id).build()))
                );
            }
        }
    }
}

#[test]
fn a_datagram_that_arrives_backwards_still_stays_together() {
    for datagram in [udp4(), udp6()] {
        let mut parser = Parser::new(Framing::Ethernet);
        let mut ports = |offset, more| parser.parse(&fragment(&datagram, 9, offset, more)).ports();
        assert_eq!(
            [ports(370, false), ports(0, true), ports(185, true)],
            [None; 3]
        );
        // The identification comes round again.
        assert_eq!([ports(0, true), ports(185, false)], [Some((1000, 53)); 2]);
    }
}

#[test]
fn a_later_fragment_of_ipv6_learns_the_protocol_behind_an_option() {
    let mut parser = Parser::new(Framing::Ethernet);
    let (mut first, mut second) = (
        fragment(&udp6(), 1, 0, true),
        fragment(&udp6(), 1, 185, false),
    );
    first.splice(62..62, [17, 0, 1, 4, 0, 0, 0, 0]);
    (first[54], second[54]) = (60, 60);
    assert_eq!(parser.parse(&first).protocol(), Some(17));
    assert_eq!(parser.parse(&second).protocol(), Some(17));
}

use fairwire_packet::build::Frame;
use fairwire_packet::{Checksum, FlowHasher, Framing, Parser, Segments, Summary, mark_congestion};

use crate::samples::{
    assert_well_formed, ethernet, extend, fragment, parse, socket, udp4, udp6, wrapped,
};

fn inner(summary: &Summary) -> impl PartialEq + std::fmt::Debug + use<> {
    (
        summary.src(),
        summary.dst(),
        summary.protocol(),
        summary.ports(),
        summary.dscp(),
    )
}

#[test]
fn fields_are_read_through_every_encapsulation() {
    for (src, dst) in [
        ("192.0.2.1:1000", "198.51.100.2:53"),
        ("[2001:db8::1]:1000", "[::2]:53"),
    ] {
        let (src, dst) = (socket(src), socket(dst));
        for frame in wrapped(Frame::tcp(src, dst).dscp(46)) {
            let summary = parse(&frame.build());
            assert_eq!(
                (summary.src(), summary.dst()),
                (Some(src.ip()), Some(dst.ip())),
                "{frame:?}"
            );
            assert_eq!(
                (summary.protocol(), summary.ports()),
                (Some(6), Some((1000, 53)))
            );
            assert_eq!(summary.dscp(), Some(46));
            assert!(!summary.is_control() && !summary.is_ecn_capable());
        }
    }
}

#[test]
fn rarer_framings_carry_the_same_packet() {
    for (frame, in_ppp) in [(udp4().build(), 0x21), (udp6().build(), 0x57)] {
        let (expected, packet) = (inner(&parse(&frame)), &frame[14..]);
        assert_eq!(inner(&Summary::parse(packet, Framing::Ip)), expected);
        let snap = ethernet(100, &[&[0xaa, 0xaa, 3, 0, 0, 0], &frame[12..]].concat());
        let compressed = ethernet(0x8864, &[&[0x11, 0, 0, 1, 0, 0, in_ppp], packet].concat());
        let pseudowire = ethernet(0x8847, &[&[0, 1, 1, 64, 0, 0, 0, 0], &frame[..]].concat());
        for frame in [snap, compressed, pseudowire] {
            assert_eq!(inner(&parse(&frame)), expected, "{frame:x?}");
        }
    }
}

#[test]
fn a_mac_address_under_mpls_is_not_taken_for_ip() {
    for first in [0x45, 0x60] {
        let carried = udp4()
            .macs([2; 6], [first, 0x33, 0, 0, 0, 9])
            .len(200)
            .build();
        let mut frame = ethernet(0x8847, &[&[0, 1, 1, 64], &carried[..]].concat());
        assert_eq!(parse(&frame).src(), None);
        assert!(!mark_congestion(&mut frame, Framing::Ethernet));
    }
}

#[test]
fn options_and_extension_headers_are_stepped_over() {
    let mut frame = udp6().build();
    extend(&mut frame, 60, &[0, 1, 4, 0, 0, 0, 0]);
    extend(&mut frame, 51, &[1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1]);
    extend(&mut frame, 44, &[0, 0, 0, 0, 0, 0, 7]);
    extend(&mut frame, 43, &[1; 15]);
    extend(&mut frame, 0, &[0, 1, 4, 0, 0, 0, 0]);
    assert_eq!(inner(&parse(&frame)), inner(&parse(&udp6().build())));

    let mut frame = udp4().build();
    frame[14] = 0x47;
    frame.splice(34..34, [1; 8]);
    assert_eq!(parse(&frame).ports(), Some((1000, 53)));
}

#[test]
fn a_truncated_frame_keeps_what_it_still_holds() {
    for frame in [udp4(), udp6()].into_iter().flat_map(wrapped) {
        let frame = frame.len(500).build();
        let whole = parse(&frame);
        let transport = whole.transport_offset().unwrap();
        for len in 0..frame.len() {
            let part = parse(&frame[..len]);
            assert_eq!(part.dst(), whole.dst().filter(|_| len >= transport));
            assert_eq!(part.ports(), whole.ports().filter(|_| len >= transport + 4));
        }
    }
}

#[test]
fn control_traffic_is_told_from_its_imitations() {
    let (v4, v6) = (socket("192.0.2.1:49152"), socket("[fe80::1]:49152"));
    let icmpv6 = |kind, hops| {
        Frame::new(v6, v6, 58)
            .payload(&[kind, 0, 0, 0])
            .hops(hops)
            .build()
    };
    let to_port = |port| Frame::udp(v4, (v4.ip(), port).into());
    let ospf = |dst: &str, hops| {
        Frame::ip(v4.ip(), dst.parse().unwrap(), 89)
            .hops(hops)
            .build()
    };
    let control = [
        ethernet(0x0806, &[0; 28]),
        ethernet(0x8100, &[0, 7, 8, 6, 0, 1]),
        ethernet(0x8809, &[1, 1]),
        ethernet(38, &[0x42, 0x42, 3, 0, 0]),
        ethernet(50, &[0xaa, 0xaa, 3, 0, 0, 0x0c, 1, 0x0b]),
        ethernet(0x8863, &[0x11, 9]),
        ethernet(0x8864, &[0x11, 0, 0, 1, 0, 10, 0xc0, 0x21]),
        ethernet(0x8864, &[0x11, 0, 0, 1, 0, 10, 0x80, 0x57]),
        icmpv6(133, 255),
        icmpv6(137, 255),
        to_port(3784).hops(255).build(),
        to_port(3785).hops(254).build(),
        ospf("224.0.0.5", 64),
        ospf("192.0.2.2", 1),
    ];
    for frame in control {
        assert!(parse(&frame).is_control(), "{frame:x?}");
    }
    let ordinary = [
        ethernet(0x88b5, &[0; 46]),
        icmpv6(128, 255),
        icmpv6(135, 254),
        to_port(3784).hops(254).build(),
        to_port(4784).hops(255).build(),
        fragment(&to_port(3784).hops(255), 1, 0, true),
        Frame::tcp(v4, (v4.ip(), 3784).into()).hops(255).build(),
        ospf("192.0.2.2", 57),
    ];
    for frame in ordinary {
        assert!(!parse(&frame).is_control(), "{frame:x?}");
    }
}

#[test]
fn a_mark_changes_only_the_ecn_bits_of_a_capable_packet() {
    for frame in [udp4(), udp6()].into_iter().flat_map(wrapped) {
        for (dscp, ecn) in (0..64).flat_map(|dscp| (0..4).map(move |ecn| (dscp, ecn))) {
            let frame = frame.clone().dscp(dscp);
            let mut marked = frame.clone().ecn(ecn).build();
            assert_eq!(parse(&marked).is_ecn_capable(), ecn != 0);
            assert_eq!(mark_congestion(&mut marked, Framing::Ethernet), ecn != 0);
            assert_eq!(marked, frame.ecn(if ecn == 0 { 0 } else { 3 }).build());
            assert_well_formed(&marked);
        }
    }
}

#[test]
fn no_bytes_cause_a_panic() {
    const TELLING: [u8; 16] = [
        0, 1, 6, 8, 17, 43, 44, 51, 0x45, 0x4f, 0x60, 0x64, 0x81, 0x88, 0xc2, 0xff,
    ];
    let tcp = Frame::tcp(socket("[::1]:1"), socket("[::2]:2"));
    let seeds = [udp4(), udp6(), tcp].into_iter().flat_map(wrapped);
    let seeds: Vec<Vec<u8>> = seeds.map(|frame| frame.ecn(1).len(160).build()).collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut parser, hasher, mut out) =
        (Parser::new(Framing::Ethernet), FlowHasher::new(1), [0; 160]);
    let mut cut = 0;
    for _ in 0..200_000 {
        let mut frame = rng.choice(&seeds).unwrap().clone();
        for _ in 0..rng.usize(1..6) {
            frame[rng.usize(12..90)] = if rng.bool() {
                rng.u8(..)
            } else {
                TELLING[rng.usize(..16)]
            };
        }
        frame.truncate(rng.usize(..300));
        let summary = parser.parse(&frame);
        hasher.hash(&summary);
        if let Some(segments) = Segments::new(&frame, &summary, rng.u16(..50)) {
            let (first, n) = (rng.u32(..=segments.count()), rng.u32(..4));
            let len = segments.write_piece(&frame, first, n, Checksum::Complete, &mut out);
            assert_eq!(len, segments.piece_len(first, n) as usize);
            cut += 1;
        }
        mark_congestion(&mut frame, Framing::Ethernet);
        mark_congestion(frame.get_mut(14..).unwrap_or_default(), Framing::Ip);
    }
    assert!(cut > 10_000);
}

#[test]
fn endless_headers_end_the_walk() {
    let tags = ethernet(0x8100, &[0, 1, 0x81, 0].repeat(100_000));
    assert_eq!((parse(&tags).vlan(), parse(&tags).src()), (Some(1), None));
    let mut frame = udp6().build();
    for _ in 0..40 {
        extend(&mut frame, 60, &[255; 2047]);
    }
    assert!(parse(&frame).src().is_some() && parse(&frame).protocol().is_none());
}

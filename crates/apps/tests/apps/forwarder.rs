use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairwire_apps::{Flow, Forwarder, Hop, Route};
use fairwire_packet::{Prefix, build::Frame};

use crate::rig::{Rig, end, udp};

fn hop(port: usize, id: u8) -> Hop {
    Hop {
        port,
        src: [2; 6],
        dst: [2, 0, 0, 0, 0, id],
    }
}

fn prefix(address: &str, length: u8) -> Route {
    Route::Prefix(Prefix::new(address.parse().unwrap(), length).unwrap())
}

#[test]
fn the_longest_prefix_wins_and_the_packet_is_one_hop_older() {
    let mut rng = fastrand::Rng::with_seed(3);
    for v6 in [false, true] {
        // Few bits vary, so that prefixes nest.
        let mut address = || -> IpAddr {
            let bits = rng.u128(..) & 0x0301_0103_0001_0000_0100_0000_0000_0001;
            if v6 {
                Ipv6Addr::from_bits(bits).into()
            } else {
                Ipv4Addr::from_bits((bits >> 96) as u32).into()
            }
        };
        let lengths = (0..100u8).map(|n| 8 + n * 2 % if v6 { 121 } else { 25 });
        let prefixes: Vec<_> = lengths
            .map(|length| Prefix::new(address(), length).unwrap())
            .collect();
        let table = prefixes
            .iter()
            .zip(0..)
            .map(|(&prefix, id)| (Route::Prefix(prefix), hop(1, id)));
        let mut rig = Rig::new(Forwarder::new(table));
        for _ in 0..500 {
            let dst = address();
            let packet = Frame::udp((address(), 1).into(), (dst, 2).into());
            let frame = packet.clone().hops(9).build();
            let holds = |prefix: &Prefix| Prefix::new(dst, prefix.length()) == Some(*prefix);
            let routes = prefixes.iter().zip(0..).filter(|(prefix, _)| holds(prefix));
            let best = routes.min_by_key(|(prefix, _)| u8::MAX - prefix.length());
            let expected = best.map(|(_, id)| packet.hops(8).macs([2; 6], hop(1, id).dst).build());
            assert_eq!(rig.pass(0, &frame), [vec![], Vec::from_iter(expected)]);
        }
    }
}

#[test]
fn an_exact_match_beats_even_a_host_route() {
    let flow = Flow::new(17, end("10.0.0.1:5"), end("10.0.0.2:6"));
    let table = [
        (prefix("10.0.0.2", 32), hop(0, 0)),
        (Route::Exact(flow), hop(1, 1)),
    ];
    let mut rig = Rig::new(Forwarder::new(table));
    let mut exits = |frame: Frame| rig.pass(0, &frame.build()).map(|frames| frames.len());
    assert_eq!(exits(udp("10.0.0.1:5", "10.0.0.2:6")), [0, 1]);
    assert_eq!(exits(udp("10.0.0.1:5", "10.0.0.2:7")), [1, 0]);
    assert_eq!(exits(udp("10.0.0.3:5", "10.0.0.2:6")), [1, 0]);
    assert_eq!(
        exits(Frame::tcp(end("10.0.0.1:5"), end("10.0.0.2:6"))),
        [1, 0]
    );
}

#[test]
fn a_spent_or_broken_packet_is_dropped() {
    let table = [
        (prefix("0.0.0.0", 0), hop(1, 1)),
        (prefix("::", 0), hop(1, 1)),
    ];
    let mut rig = Rig::new(Forwarder::new(table));
    let good = udp("10.0.0.1:5", "10.0.0.2:6").build();
    let mut corrupt = good.clone();
    corrupt[20] ^= 1;
    let spent =
        [udp("10.0.0.1:5", "10.0.0.2:6"), udp("[::1]:5", "[::2]:6")].map(|it| it.hops(1).build());
    let cut = (0..34).map(|len| good[..len].to_vec());
    for frame in cut.chain(spent).chain([corrupt]) {
        assert!(rig.pass(0, &frame).iter().all(Vec::is_empty), "{frame:?}");
    }
    assert_eq!(rig.relay.dropped(), 37);
    assert_eq!(rig.pass(0, &good)[1].len(), 1);
}

//! A flood that is built to hurt takes nothing from another class.

use std::net::{Ipv4Addr, SocketAddr};

use fairwire_packet::build::Frame;

use crate::link::{Link, MILLISECOND, assert_near, udp_to};

const CLASSES: &str = "[link]\nrate = '100mbit'
    [[class]]\nname = 'victim'\nmatch = [{ dscp = 'ef' }]
    [[class]]\nname = 'web'\nmatch = [{ app = 'http' }]\n";

/// More flows than the inspector's table or the pool holds.
const FRAMES: u32 = 700_000;
const END: u64 = FRAMES as u64 * 1000;

/// Offers a million frames of the flood a second, beside a victim that asks for 49% of the link.
fn contest(flood: impl Fn(u32) -> Vec<u8>) {
    let mut link = Link::new(CLASSES);
    let victim = udp_to("10.0.0.1:1").dscp(46).len(1201).build();
    for number in 0..FRAMES {
        let at = u64::from(number) * 1000;
        link.offer(at, &flood(number));
        if number % 200 == 0 {
            link.offer(at, &victim);
        }
    }
    let during = 10 * MILLISECOND..END;
    assert_near(link.rate("victim", during.clone()), 49e6, 0.001);
    assert_near(link.rate("default", during), 51e6, 0.001);
    assert_eq!(link.counters("victim").drops, 0);
    assert!(link.counters("default").drops > u64::from(FRAMES / 2));
    let class = link.id("victim");
    let mut sent = link.sent().iter().filter(|sent| sent.class == class);
    assert!(sent.all(|sent| sent.at - sent.arrival < MILLISECOND));
}

#[test]
fn a_million_new_flows_a_second() {
    contest(|number| {
        let source = SocketAddr::from((Ipv4Addr::from_bits(0x6440_0000 + number), 4000));
        let frame = Frame::tcp(source, "10.0.0.1:80".parse().unwrap());
        // Too short to name, so the inspector has to keep it.
        frame.segment(1, 1, 0x18).payload(b"GE").build()
    });
}

#[test]
fn a_flood_whose_hash_is_the_victims_under_any_key() {
    let frame = udp_to("10.0.0.1:1").len(60).build();
    contest(|_| frame.clone());
}

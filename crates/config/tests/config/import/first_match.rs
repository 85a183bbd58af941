//! Random filters choose the same class after import as in a plain list where the first match wins.

use std::net::Ipv4Addr;

use fairwire_config::Direction;
use fairwire_packet::build::Frame;
use fastrand::Rng;

use super::script;
use crate::{leaf, load};

/// `1:2` is an inner class with filters of its own, and `1:f` is the default.
const LEAVES: [&str; 5] = ["1:a", "1:b", "1:c", "1:d", "1:f"];
const INNER: &str = "1:2";

/// Few values, so that filters overlap often.
#[derive(Debug)]
struct Packet {
    addresses: [u32; 2],
    ports: [u16; 2],
    protocol: u8,
    dscp: u8,
}

impl Packet {
    fn random(rng: &mut Rng) -> Self {
        Self {
            addresses: [(); 2].map(|()| 0x0a00_0000 | rng.u32(..2) << 16 | rng.u32(..4)),
            ports: [(); 2].map(|()| rng.u16(80..84)),
            protocol: [6, 17][rng.usize(..2)],
            dscp: rng.u8(..4),
        }
    }

    fn frame(&self) -> Frame {
        let [src, dst] =
            [0, 1].map(|end| (Ipv4Addr::from(self.addresses[end]), self.ports[end]).into());
        Frame::new(src, dst, self.protocol).dscp(self.dscp)
    }
}

/// Matches the packets that agree with `like` in the bits of `masks`.
struct Filter {
    parent: &'static str,
    priority: u16,
    like: Packet,
    masks: Packet,
    class: &'static str,
}

impl Filter {
    fn random(rng: &mut Rng) -> Self {
        let parent = if rng.usize(..4) == 0 { INNER } else { "1:" };
        let mut pick = |choices: &[u32]| choices[rng.usize(..choices.len())];
        let masks = Packet {
            addresses: [(); 2]
                .map(|()| u32::MAX.unbounded_shl(pick(&[32, 32, 32, 24, 16, 1, 0, 0]))),
            ports: [(); 2].map(|()| pick(&[0, 0, 0, 0xfffe, 0xffff]) as u16),
            protocol: pick(&[0, 0, 0xff]) as u8,
            dscp: pick(&[0, 0, 0, 1, 0x3f]) as u8,
        };
        let is_inner = parent != INNER && rng.usize(..6) == 0;
        Self {
            parent,
            priority: rng.u16(1..5),
            like: Packet::random(rng),
            masks,
            class: if is_inner {
                INNER
            } else {
                LEAVES[rng.usize(..LEAVES.len())]
            },
        }
    }

    fn matches(&self, packet: &Packet) -> bool {
        let Self { like, masks, .. } = self;
        let at_end = |end: usize| {
            (packet.addresses[end] ^ like.addresses[end]) & masks.addresses[end] == 0
                && (packet.ports[end] ^ like.ports[end]) & masks.ports[end] == 0
        };
        at_end(0)
            && at_end(1)
            && (packet.protocol ^ like.protocol) & masks.protocol == 0
            && (packet.dscp ^ like.dscp) & masks.dscp == 0
    }

    fn command(&self) -> String {
        let Self {
            parent,
            priority,
            like,
            masks,
            class,
        } = self;
        let mut text =
            format!("tc filter add dev eth0 parent {parent} protocol ip prio {priority} u32");
        for (end, (address, port)) in [("src", "sport"), ("dst", "dport")].into_iter().enumerate() {
            let (network, length) = (
                Ipv4Addr::from(like.addresses[end]),
                masks.addresses[end].count_ones(),
            );
            text += &format!(" match ip {address} {network}/{length}");
            text += &format!(
                " match ip {port} {} {:#x}",
                like.ports[end], masks.ports[end]
            );
        }
        text += &format!(" match ip protocol {} {:#x}", like.protocol, masks.protocol);
        text + &format!(
            " match ip tos {} {:#x} flowid {class}\n",
            like.dscp << 2,
            masks.dscp << 2
        )
    }
}

fn first_match(filters: &[Filter], parent: &str, packet: &Packet) -> &'static str {
    let matching = filters
        .iter()
        .filter(|filter| filter.parent == parent && filter.matches(packet));
    match matching
        .min_by_key(|filter| filter.priority)
        .map(|filter| filter.class)
    {
        Some(INNER) => first_match(filters, INNER, packet),
        None | Some("1:f") => "default",
        Some(class) => class,
    }
}

#[test]
fn imported_rules_choose_as_the_first_matching_filter_does() {
    let mut tree = "tc qdisc add dev eth0 root handle 1: htb default f\n".to_owned();
    let leaves = ["1:1", INNER, INNER, "1:1", "1:1"].into_iter().zip(LEAVES);
    for (parent, class) in [("1:", "1:1"), ("1:1", INNER)].into_iter().chain(leaves) {
        tree += &format!("tc class add dev eth0 parent {parent} classid {class} htb rate 1mbit\n");
    }
    let (mut with_numbers, mut without) = (0, 0);
    for seed in 0..1500 {
        let rng = &mut Rng::with_seed(seed);
        let filters: Vec<Filter> = (0..rng.usize(2..10)).map(|_| Filter::random(rng)).collect();
        let text: String = filters.iter().map(Filter::command).collect();
        let imported = script(&(tree.clone() + &text)).text;
        *if imported.contains("order") {
            &mut with_numbers
        } else {
            &mut without
        } += 1;
        let config = load(&imported);
        for _ in 0..200 {
            let packet = Packet::random(rng);
            for direction in Direction::BOTH {
                assert_eq!(
                    leaf(&config, direction, &packet.frame()),
                    first_match(&filters, "1:", &packet),
                    "{direction} {packet:x?}\n{text}\n{imported}"
                );
            }
        }
    }
    assert!(
        with_numbers > 100 && without > 100,
        "{with_numbers} {without}"
    );
}

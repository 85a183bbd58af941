use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairwire_packet::{
    Branch, Classifier, Direction, Flaw, Framing, Label, Mark, Parser, Ports, Prefix, Rule,
    Ruleset, Summary, Vlan,
};
use fastrand::Rng;

use crate::reference::{self, Packet, Written};
use crate::samples::udp4;

/// Values come from small sets, so that rules overlap and packets meet them.
fn address(rng: &mut Rng, is_ipv4: bool) -> IpAddr {
    if is_ipv4 {
        Ipv4Addr::from_bits(rng.u32(..) & 0x0101_0003).into()
    } else {
        Ipv6Addr::from_bits(rng.u128(..) & (0x0101 << 112 | 0b11 << 63 | 1)).into()
    }
}

fn port(rng: &mut Rng) -> u16 {
    [0, 1, 2, 3, 5, 7, 8, 32_767, 32_768, 65_535][rng.usize(..10)]
}

fn mac(rng: &mut Rng) -> [u8; 6] {
    [rng.u8(..2) * 2, 0, 0, 0, 0, rng.u8(..2)]
}

fn mark(rng: &mut Rng) -> u32 {
    rng.u32(..) & 0x8000_0003
}

fn packet(rng: &mut Rng) -> Packet {
    let is_ipv4 = rng.bool();
    Packet {
        is_ip: rng.u8(..10) > 0,
        ends: [(); 2].map(|()| (address(rng, is_ipv4), port(rng)).into()),
        protocol: [1, 6, 17][rng.usize(..3)],
        dscp: rng.u8(..2) * 63,
        vlans: (0..rng.usize(..4)).map(|_| rng.u16(..3)).collect(),
        macs: [mac(rng), mac(rng)],
        mark: if rng.bool() { mark(rng) } else { 0 },
    }
}

fn rule(rng: &mut Rng, symmetric: bool) -> Rule {
    fn sometimes<T>(rng: &mut Rng, percent: u8, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
        (rng.u8(..100) < percent).then(|| make(rng))
    }
    let is_ipv4 = rng.bool();
    let prefix = |rng: &mut Rng| {
        let lengths = if is_ipv4 {
            [0, 8, 16, 31, 32, 32]
        } else {
            [0, 8, 16, 64, 65, 128]
        };
        Prefix::new(address(rng, is_ipv4), lengths[rng.usize(..6)]).unwrap()
    };
    let ports = |rng: &mut Rng| {
        let (a, b) = (port(rng), port(rng));
        Ports::new(a.min(b), a.max(b)).unwrap()
    };
    let vlan = |rng: &mut Rng| {
        let (a, b) = (rng.u16(..3), rng.u16(..3));
        [Vlan::Outer(a), Vlan::Inner(b), Vlan::Both(a, b)][rng.usize(..3)]
    };
    let one_ended = if symmetric { 0 } else { 15 };
    Rule {
        address: sometimes(rng, 55, prefix),
        src: sometimes(rng, one_ended, prefix),
        dst: sometimes(rng, one_ended, prefix),
        port: sometimes(rng, 20, ports),
        src_port: sometimes(rng, one_ended, ports),
        dst_port: sometimes(rng, one_ended, ports),
        protocol: sometimes(rng, 15, |rng| [1, 6, 17][rng.usize(..3)]),
        dscp: sometimes(rng, 15, |rng| rng.u8(..2) * 63),
        vlan: sometimes(rng, 15, vlan),
        mac: sometimes(rng, 15, mac),
        mark: sometimes(rng, 15, |rng| Mark {
            value: mark(rng),
            mask: [0, 1, 0x8000_0002, u32::MAX][rng.usize(..4)],
        }),
        ..Rule::default()
    }
}

fn written(rng: &mut Rng, rules: usize) -> Written {
    let (classes, symmetric) = (rng.u32(1..30), rng.bool());
    let branch = |class| Branch {
        parent: (class > 0 && rng.u8(..3) > 0).then(|| rng.u32(..class)),
        leaf: 1000 + class,
    };
    Written {
        classes: (0..classes).map(branch).collect(),
        rules: (0..rules)
            .map(|_| (rng.u32(..classes), rule(rng, symmetric)))
            .collect(),
        default: 7,
    }
}

fn batch(classifier: &Classifier, frames: &[Vec<u8>]) -> (Vec<Summary>, Vec<u32>) {
    let (mut summaries, mut leaves) = (
        vec![Summary::default(); frames.len()],
        vec![0; frames.len()],
    );
    classifier.classify_frames(
        &mut Parser::new(Framing::Ethernet),
        frames,
        &mut summaries,
        &mut leaves,
    );
    (summaries, leaves)
}

#[test]
fn random_trees_classify_as_the_reference_does_and_no_flawed_rule_ever_wins() {
    let (mut deepest, mut flawed) = (0, 0);
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        // The largest are big enough to be prefetched.
        let rules = if seed % 50 == 0 {
            1500
        } else {
            rng.usize(..60)
        };
        let written = written(&mut rng, rules);
        let ruleset = written.ruleset();
        let classifiers = ruleset.compile().unwrap();
        let flaws: HashSet<usize> = ruleset
            .flaws(&classifiers)
            .iter()
            .map(|&(rule, _)| rule)
            .collect();
        flawed += flaws.len();
        let packets: Vec<Packet> = (0..200).map(|_| packet(&mut rng)).collect();
        let frames: Vec<Vec<u8>> = packets.iter().map(Packet::frame).collect();
        for (classifier, direction) in classifiers.iter().zip(Direction::BOTH) {
            let (summaries, batch) = batch(classifier, &frames);
            for ((packet, summary), batched) in packets.iter().zip(&summaries).zip(batch) {
                let (leaf, path) = reference::classify(&written, packet, direction);
                let context = || format!("seed {seed}, {direction}: {packet:?}");
                assert_eq!(
                    classifier.explain(summary, Label::default(), packet.mark),
                    path,
                    "{}",
                    context()
                );
                let marked = classifier.classify_marked(summary, Label::default(), packet.mark);
                assert_eq!(marked, leaf, "{}", context());
                if packet.mark == 0 {
                    let leaves = (classifier.classify(summary), batched);
                    assert_eq!(leaves, (leaf, leaf), "{}", context());
                }
                assert!(
                    !path.iter().any(|rule| flaws.contains(rule)),
                    "{}",
                    context()
                );
                deepest = path.len().max(deepest);
            }
        }
    }
    assert!(deepest >= 4 && flawed > 1000);
}

fn flat(rules: impl IntoIterator<Item = Rule>) -> Ruleset {
    let rules: Vec<(u32, Rule)> = (0..).zip(rules).collect();
    let classes = rules.iter().map(|&(leaf, _)| Branch { parent: None, leaf });
    Written {
        classes: classes.collect(),
        default: rules.len() as u32,
        rules,
    }
    .ruleset()
}

#[test]
fn subscribers_are_found_by_any_kind_of_key() {
    const EACH: u32 = 4000;
    let host = |n: u32| IpAddr::from(Ipv4Addr::from_bits(0x0a00_0000 + n));
    let host6 = |n: u32| IpAddr::from(Ipv6Addr::from_bits(1 << 125 | u128::from(n)));
    let station = |n: u32| [2, 9, 0, 0, (n >> 8) as u8, n as u8];
    let (mut rules, mut frames) = (Vec::new(), Vec::new());
    for n in 0..EACH {
        let (block, none) = (1024 + (n % 50) as u16 * 1000, Rule::default());
        let (outer, inner) = ((n / 100) as u16, (n % 100) as u16);
        let to = |address, port| {
            fairwire_packet::build::Frame::udp((address, 9).into(), (address, port).into())
        };
        rules.extend([
            Rule {
                address: Some(host(n).into()),
                ..none
            },
            Rule {
                dst: Some(host6(n).into()),
                ..none
            },
            Rule {
                mac: Some(station(n)),
                ..none
            },
            Rule {
                vlan: Some(Vlan::Both(outer, inner)),
                ..none
            },
            Rule {
                address: Some(host(EACH + n / 50).into()),
                port: Ports::new(block, block + 999),
                ..none
            },
        ]);
        frames.extend([
            to(host(n), 9),
            to(host6(n), 9),
            udp4().macs(station(n), [0; 6]),
            udp4().vlan(outer).vlan(inner),
            to(host(EACH + n / 50), block + (n % 2) as u16 * 999),
        ]);
    }
    frames.push(udp4());
    let frames: Vec<Vec<u8>> = frames.iter().map(|frame| frame.build()).collect();
    for classifier in flat(rules).compile().unwrap() {
        let (_, leaves) = batch(&classifier, &frames);
        assert!(leaves.into_iter().eq(0..=5 * EACH));
    }
}

#[test]
fn each_kind_of_flaw_is_found() {
    let prefix = |text: &str, length| Prefix::new(text.parse().unwrap(), length);
    let none = Rule::default();
    let mut ruleset = flat([
        Rule {
            dst: prefix("10.0.0.0", 8),
            ..none
        },
        Rule {
            dst: prefix("10.0.0.0", 8),
            protocol: Some(6),
            ..none
        },
        Rule {
            port: Ports::new(1000, 2000),
            ..none
        },
        Rule {
            dst_port: Ports::new(1500, 1600),
            dscp: Some(1),
            ..none
        },
        Rule {
            port: Ports::new(1500, 2001),
            ..none
        },
        Rule {
            protocol: Some(1),
            port: Ports::new(7, 7),
            ..none
        },
        Rule {
            src: prefix("10.0.0.0", 8),
            dst: prefix("::", 0),
            ..none
        },
        Rule {
            dst: prefix("11.0.0.0", 24),
            ..none
        },
        Rule {
            dst: prefix("10.0.0.0", 24),
            ..none
        },
        Rule {
            dst: prefix("10.9.0.1", 32),
            ..none
        },
        Rule {
            address: prefix("10.9.0.1", 32),
            ..none
        },
    ]);
    for class in 7..=9 {
        ruleset.classes[class].parent = Some(0);
    }
    let expected = [
        (1, Flaw::HiddenBy(0)),
        (3, Flaw::HiddenBy(2)),
        (5, Flaw::Contradiction),
        (6, Flaw::Contradiction),
        (7, Flaw::Outside(0)),
        (9, Flaw::HiddenBy(10)),
    ];
    assert_eq!(ruleset.flaws(&ruleset.compile().unwrap()), expected);
}

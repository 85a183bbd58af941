//! Rules that ask for an application or a host, and flows that move when they are named.

use std::net::SocketAddr;

use fairwire_buffer::Pool;
use fairwire_config::{Config, Direction};
use fairwire_daemon::lane::{self, Inspection, Outlet};
use fairwire_packet::{App, FlowHasher, Framing, Summary, build::Frame};
use fairwire_sched::Nanos;

use crate::link::{Link, MILLISECOND};

/// The default class is slow, so a flow that moved at once would overtake itself.
const RULES: &str = "[link]\nrate = '100mbit'
    [[class]]\nname = 'default'\nmax = '1mbit'\nqueue = 'fifo'\nlimit = 30000
    [[class]]\nname = 'video'\nqueue = 'fifo'\nlimit = 30000\nmatch = [{ host = '*.video.example' }]
    [[class]]\nname = 'web'\nmax = '2mbit'\nqueue = 'fifo'\nmatch = [{ app = 'http' }]\n";

/// The segments of one TCP stream from `port`. Each frame ends in its number.
fn stream(port: u16, pieces: &[&[u8]]) -> Vec<Vec<u8>> {
    let (src, dst): (SocketAddr, _) = (([10, 0, 0, 1], port).into(), ([10, 0, 0, 2], 80).into());
    let mut at = 0;
    let frame = |(number, piece): (u32, &&[u8])| {
        let frame = Frame::tcp(src, dst)
            .segment(at, 0, 0x10)
            .payload(piece)
            .build();
        at += piece.len() as u32;
        [frame, number.to_be_bytes().to_vec()].concat()
    };
    (0..).zip(pieces).map(frame).collect()
}

/// Unknown at first, then HTTP, then HTTP to a host, and then `bulk` more segments.
fn request(port: u16, bulk: usize) -> Vec<Vec<u8>> {
    let mut pieces = vec![&[0xee; 1000][..]; 5];
    pieces.extend([&b"GET / HTTP/1.1\r\n"[..], b"Host: cdn.video.example\r\n"]);
    pieces.extend(vec![&[0xee; 100][..]; bulk]);
    stream(port, &pieces)
}

fn number(frame: &[u8]) -> u32 {
    u32::from_be_bytes(*frame.last_chunk().unwrap())
}

fn port(frame: &[u8]) -> u16 {
    Summary::parse(frame, Framing::Ethernet).ports().unwrap().0
}

#[test]
fn a_flow_moves_twice_in_order_and_other_flows_do_not_wait_for_it() {
    let mut link = Link::new(RULES);
    request(1, 100)
        .iter()
        .for_each(|frame| link.offer(0, frame));
    link.offer(
        0,
        &stream(2, &[b"GET / HTTP/1.1\r\nHost: a.video.example\r\n"])[0],
    );
    let (moved, other): (Vec<_>, Vec<_>) =
        link.sent().iter().partition(|sent| port(&sent.bytes) == 1);
    assert!(moved.iter().map(|sent| number(&sent.bytes)).eq(0..107));
    assert!(other[0].at < MILLISECOND);
    // The four frames behind the first take 35 ms, and the rest follows at the link's rate.
    assert!(moved[106].at < 40 * MILLISECOND, "{}", moved[106].at);
    let packets = ["default", "web", "video"].map(|class| link.counters(class).packets);
    assert_eq!(packets, [5, 1, 102]);
}

#[test]
fn many_flows_keep_their_order_while_their_old_class_drops() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut link = Link::new(&RULES.replacen("30000", "20", 1));
        let mut flows: Vec<_> = (0..40).map(|port| request(port, 30).into_iter()).collect();
        let mut now = 0;
        while !flows.is_empty() {
            now += random.u64(..MILLISECOND);
            let flow = random.usize(..flows.len());
            match flows[flow].next() {
                Some(frame) => link.offer(now, &frame),
                None => drop(flows.swap_remove(flow)),
            }
        }
        let mut last = [None; 40];
        for sent in link.sent() {
            let (number, last) = (
                Some(number(&sent.bytes)),
                &mut last[usize::from(port(&sent.bytes))],
            );
            assert!(std::mem::replace(last, number) < number, "seed {seed}");
        }
        assert!(link.counters("default").drops > 0);
        assert_eq!(link.counters("video").packets, 40 * 31);
    }
}

#[test]
fn a_flow_with_too_much_to_hold_back_loses_nothing() {
    let mut link = Link::new(RULES);
    request(1, 10_000)
        .iter()
        .for_each(|frame| link.offer(0, frame));
    assert!(
        link.sent()
            .iter()
            .map(|sent| number(&sent.bytes))
            .eq(0..10_007)
    );
    assert!(link.counters("video").packets > 1000);
}

#[test]
fn flows_keep_their_names_and_their_order_across_reloads() {
    // Another pattern changes the numbers that stand for hosts.
    let other = format!("{RULES}[[class]]\nname = 'a'\nmatch = [{{ host = '*.a.example' }}]");
    for seed in 0..10 {
        let (mut link, mut random) = (Link::new(RULES), fastrand::Rng::with_seed(seed));
        for (at, frame) in (1..).zip(request(1, 300)) {
            link.offer(at * 100_000, &frame);
            if at == 3 || random.u8(..100) == 0 {
                link.reload(at * 100_000, if random.bool() { RULES } else { &other });
            }
        }
        link.reload(40 * MILLISECOND, &other);
        link.offer(1000 * MILLISECOND, &request(1, 301)[307]);
        let video = link.id("video");
        let sent = link.sent();
        assert!(sent.iter().map(|sent| number(&sent.bytes)).eq(0..308));
        assert_eq!(sent[307].class, video, "seed {seed}");
    }
}

#[test]
fn a_name_seen_going_up_classifies_what_comes_down() {
    let config = Config::parse(RULES).unwrap();
    let policies = Direction::BOTH.map(|way| config.policy(way));
    let pool = Pool::new(lane::capacity(policies[0].tree.limits, 2)).unwrap();
    let inspection = Inspection::inline(policies[0]);
    let answer = Frame::tcp(([10, 0, 0, 2], 80).into(), ([10, 0, 0, 1], 1).into()).vlan(5);
    let question = stream(1, &[b"GET / HTTP/1.1\r\nHost: a.video.example\r\n"]).remove(0);
    for (policy, frame) in [(policies[1], question), (policies[0], answer.build())] {
        let mut outlet =
            Outlet::sharing(policy, &pool, FlowHasher::new(1), inspection.clone()).unwrap();
        let mut intake = outlet.intake().unwrap();
        let mut frames = vec![intake.cache().copy(&frame).unwrap()];
        intake.accept(Nanos(0), &mut frames);
        outlet.scan_with(Nanos(0), &mut intake, 1);
        assert_eq!(
            outlet.counters(config.names.find("video").unwrap()).packets,
            1
        );
    }
}

#[test]
fn nothing_is_inspected_unless_a_rule_asks() {
    let config =
        Config::parse("[link]\nrate = '1gbit'\n[[class]]\nname = 'a'\nmatch = [{ port = 1 }]");
    assert!(Inspection::inline(config.unwrap().policy(Direction::Down)).is_none());
}

#[test]
fn hosts_match_as_a_plain_search_of_the_rules_in_order() {
    let summary = Summary::parse(&stream(1, &[b""])[0], Framing::Ethernet);
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let name = |random: &mut fastrand::Rng| {
            let labels: Vec<_> = (0..random.usize(1..5))
                .map(|_| ["a", "b", "ab"][random.usize(..3)])
                .collect();
            labels.join(".")
        };
        let mut rule = |_| {
            let host = match random.u8(..40) {
                0 => "*".to_owned(),
                1..25 => format!("*.{}", name(&mut random)),
                _ => name(&mut random),
            };
            (host, random.bool())
        };
        let rules: Vec<_> = (0..1 + seed % 40).map(&mut rule).collect();
        let mut text = "[link]\nrate = '1gbit'\n".to_owned();
        for (index, (host, only_tls)) in rules.iter().enumerate() {
            let (host, app) = (
                host.to_uppercase(),
                if *only_tls { ", app = 'tls'" } else { "" },
            );
            text +=
                &format!("[[class]]\nname = 'c{index}'\nmatch = [{{ host = '{host}'{app} }}]\n");
        }
        let config = Config::parse(&text).unwrap();
        for way in Direction::BOTH.repeat(30) {
            let (host, app) = (name(&mut random), [App::Tls, App::Quic][random.usize(..2)]);
            let winner = rules.iter().position(|(pattern, only_tls)| {
                let is_host = pattern
                    .strip_prefix('*')
                    .map_or(*pattern == host, |end| host.ends_with(end));
                is_host && (app == App::Tls || !only_tls)
            });
            let expected = winner.map_or("default".to_owned(), |index| format!("c{index}"));
            let classifier = &config.policy(way).classifier;
            let leaf =
                classifier.classify_marked(&summary, classifier.label(Some(app), Some(&host)), 0);
            assert_eq!(
                config.names.find(&expected).unwrap().0,
                leaf,
                "seed {seed}: {host}"
            );
            assert_eq!(
                config.names.find("default").unwrap().0,
                classifier.classify(&summary)
            );
        }
    }
}

//! A host's egress, attached in both ways.

use std::net::UdpSocket;
use std::thread;
use std::time::Duration;

use fairwire_buffer::{Cache, Frame, Pool};
use fairwire_metronome::clock;
use fairwire_packet::build;
use fairwire_port::{Attachment, EgressOptions, EgressPort, Heartbeat, Interface, Port};
use fairwire_testbed::has_programs;
use rustix::net::sockopt;
use socket2::SockRef;

use crate::cables::{CAPACITY, Cables, bytes, receive, send_all, send_bytes};

pub const ATTACHMENTS: [Attachment; 2] = [Attachment::Link, Attachment::Filter];

/// Has a port take frames for longer than any test lasts.
pub fn keep_alive(port: &dyn Port) {
    let queues: Vec<_> = (0..port.queues()).collect();
    let heartbeat = port.heartbeat().unwrap();
    heartbeat.beat(&queues, clock::now() + 1_000 * Heartbeat::PATIENCE);
}

/// `port0` has an address, and knows where to send to 10.0.0.2, which never answers.
fn host() -> Option<(Cables, Cache)> {
    let cables = Cables::new("").filter(|_| has_programs(&["tc"]))?;
    address(&cables, "port0", 0);
    Some((cables, Pool::new(CAPACITY).unwrap().cache()))
}

fn address(cables: &Cables, interface: &str, network: u8) {
    for line in [
        format!("ip address add 10.0.{network}.1/24 dev {interface}"),
        format!("ip neighbour add 10.0.{network}.2 lladdr 02:00:00:00:00:02 dev {interface}"),
    ] {
        cables.inside.run(&line);
    }
}

fn open(cables: &Cables, name: &str, options: EgressOptions) -> Result<[EgressPort; 2], String> {
    let open = || EgressPort::pair(&Interface::find(name).unwrap(), options);
    cables.inside.enter(open).map_err(|error| error.to_string())
}

fn by(attachment: Attachment) -> EgressOptions {
    EgressOptions {
        attachment,
        ..EgressOptions::default()
    }
}

fn socket(cables: &Cables, to: &str, mark: u32) -> UdpSocket {
    let socket = cables
        .inside
        .enter(|| UdpSocket::bind("0.0.0.0:0"))
        .unwrap();
    SockRef::from(&socket).set_mark(mark).unwrap();
    socket.connect((to, 9)).unwrap();
    socket
}

fn marks(frames: &[Frame]) -> Vec<u32> {
    frames.iter().map(|frame| frame.origin().mark).collect()
}

#[test]
fn other_filters_see_each_frame_once_and_stay() {
    for attachment in ATTACHMENTS {
        let Some((cables, mut cache)) = host() else {
            return;
        };
        cables.inside.run("tc qdisc add dev port0 clsact");
        cables.inside.run(
            "tc filter add dev port0 egress prio 10 protocol ip \
             u32 match u32 0 0 action mirred egress mirror dev port1",
        );
        let filters = || cables.inside.run("tc filter show dev port0 egress");
        let (before, [peer, mirror]) = (filters(), cables.peers());
        let [wire, host] = open(&cables, "port0", by(attachment)).unwrap();
        keep_alive(&host);
        let sender = socket(&cables, "10.0.0.2", 0);
        for serial in 0..20 {
            sender.send(&[serial]).unwrap();
        }
        let frames = receive(&host, &mut cache, 20);
        let sent = bytes(&frames);
        assert!(sent.iter().map(|frame| frame[42]).eq(0..20));
        receive(&peer, &mut cache, 0);
        send_all(&wire, &mut cache, frames);
        assert_eq!(bytes(&receive(&peer, &mut cache, 20)), sent);
        assert_eq!(bytes(&receive(&mirror, &mut cache, 20)), sent);
        receive(&host, &mut cache, 0);
        drop((wire, host));
        assert_eq!(filters(), before);
    }
}

#[test]
fn marks_reach_the_port_and_go_on_with_the_frames() {
    for (attachment, slows_senders) in ATTACHMENTS.into_iter().zip([true, false]) {
        let Some((cables, mut cache)) = host() else {
            return;
        };
        let options = EgressOptions {
            slows_senders,
            ..by(attachment)
        };
        cables
            .inside
            .run("ip link add upper link port0 up type macvlan");
        address(&cables, "upper", 1);
        let [wire, host] = open(&cables, "upper", options).unwrap();
        let [_, below] = open(&cables, "port0", options).unwrap();
        keep_alive(&host);
        keep_alive(&below);
        for wanted in [[7, 0, u32::MAX, 7, 0], [0; 5], [0, 0, 0, 0, 1]] {
            for mark in wanted {
                socket(&cables, "10.0.1.2", mark).send(b"marked").unwrap();
            }
            let frames = receive(&host, &mut cache, wanted.len());
            assert_eq!(marks(&frames), wanted);
            send_all(&wire, &mut cache, frames);
            assert_eq!(marks(&receive(&below, &mut cache, wanted.len())), wanted);
        }
    }
}

#[test]
fn tags_that_were_left_to_the_card_come_out_in_place() {
    for slows_senders in [true, false] {
        let Some((cables, mut cache)) = host() else {
            return;
        };
        // A bridge takes the tag out of a frame, and hands it on beside it.
        cables
            .inside
            .run("ip link add br0 up type bridge mcast_snooping 0");
        cables.inside.run("ip link set port0 master br0");
        cables.inside.run("ip link set port1 master br0");
        let options = EgressOptions {
            slows_senders,
            ..EgressOptions::default()
        };
        let [_, host] = open(&cables, "port0", options).unwrap();
        keep_alive(&host);
        let frame = || {
            build::Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into())
                .macs([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2])
        };
        let frames = [frame(), frame().vlan(7), frame().vlan(7).vlan(8)].map(|it| it.build());
        send_bytes(&cables.peers()[1], &mut cache, &frames);
        assert_eq!(bytes(&receive(&host, &mut cache, 3)), frames);
    }
}

#[test]
fn frames_pass_by_themselves_unless_the_heart_beats() {
    for attachment in ATTACHMENTS {
        let Some((cables, mut cache)) = host() else {
            return;
        };
        let before =
            ["ip link", "tc filter show dev port0 egress"].map(|line| cables.inside.run(line));
        let ([peer, _], sender) = (cables.peers(), socket(&cables, "10.0.0.2", 0));
        let ports = open(&cables, "port0", by(attachment)).unwrap();
        let (host, heartbeat) = (&ports[1], ports[1].heartbeat().unwrap());
        let mut assert_goes_to = |port: &dyn Port| {
            sender.send(b"where to?").unwrap();
            receive(port, &mut cache, 1);
        };
        assert_goes_to(&peer);
        heartbeat.beat(&[0], clock::now());
        thread::sleep(Duration::from_secs(1));
        assert_goes_to(&peer);
        keep_alive(host);
        assert_goes_to(host);
        heartbeat.retire();
        keep_alive(host);
        assert_goes_to(&peer);
        drop(ports);
        assert_eq!(
            ["ip link", "tc filter show dev port0 egress"].map(|line| cables.inside.run(line)),
            before
        );
    }
}

#[test]
fn a_filter_that_was_left_behind_is_replaced() {
    let Some((cables, mut cache)) = host() else {
        return;
    };
    cables.inside.run("tc qdisc add dev port0 clsact");
    cables
        .inside
        .run("tc filter add dev port0 egress prio 1 protocol ipv6 u32 match u32 0 0 flowid 1:1");
    let _left_behind = open(&cables, "port0", by(Attachment::Filter)).unwrap();
    let [_wire, host] = open(&cables, "port0", by(Attachment::Filter)).unwrap();
    let filters = cables.inside.run("tc filter show dev port0 egress");
    assert_eq!(filters.matches("direct-action").count(), 1, "{filters}");
    keep_alive(&host);
    socket(&cables, "10.0.0.2", 0).send(b"taken").unwrap();
    receive(&host, &mut cache, 1);
}

#[test]
fn what_cannot_work_is_refused_with_advice() {
    let Some((cables, _)) = host() else { return };
    let refusal = |name| open(&cables, name, by(Attachment::Filter)).err().unwrap();
    cables.inside.run("tc qdisc add dev port0 ingress");
    assert!(refusal("port0").contains("replace that with `clsact`"));
    assert!(cables.inside.run("tc qdisc").contains("ingress"));
    cables.inside.run("ip link set port1 mtu 20000");
    assert!(refusal("port1").contains("its MTU is over"));
}

#[test]
fn every_frame_of_a_flood_is_received_or_counted() {
    for slows_senders in [true, false] {
        let Some((cables, mut cache)) = host() else {
            return;
        };
        let options = EgressOptions {
            slows_senders,
            ..EgressOptions::default()
        };
        let [_wire, host] = open(&cables, "port0", options).unwrap();
        keep_alive(&host);
        let sender = socket(&cables, "10.0.0.2", 0);
        sockopt::set_socket_send_buffer_size_force(&sender, 1 << 28).unwrap();
        for _ in 0..40_000 {
            sender.send(b"flood").unwrap();
        }
        let lost = host.losses().receive as usize;
        assert!(lost > 0);
        host.heartbeat().unwrap().retire();
        receive(&host, &mut cache, 40_000 - lost);
    }
}

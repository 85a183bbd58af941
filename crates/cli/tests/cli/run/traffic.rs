//! What crosses, and how it is shared.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use fairwire_packet::build::Frame;
use fairwire_testbed::{Namespace, Process, Signal, has_programs};
use serde_json::Value;

use super::rig::{BACK_ENDS, Rig, datagram, numbered, total};

/// Runs one iperf3 flow for each (port, options) at once, and returns their goodputs in Mbit/s.
fn iperf3<const N: usize>(rig: &Rig, flows: [(u16, &str); N]) -> [f64; N] {
    let _servers = flows.map(|(port, _)| {
        let mut server = rig
            .right
            .command(&format!("iperf3 -s -p {port} --forceflush"));
        let mut server = Process(server.stdout(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("listening")));
        server
    });
    thread::scope(|scope| {
        let clients = flows.map(|(port, options)| {
            let line = format!("iperf3 -p {port} {options} -C cubic -t 2 -O 1 --json");
            scope.spawn(move || rig.left.run(&line))
        });
        clients.map(|client| {
            let report: Value = serde_json::from_str(&client.join().unwrap()).unwrap();
            report["end"]["sum_received"]["bits_per_second"]
                .as_f64()
                .unwrap()
                / 1e6
        })
    })
}

#[test]
fn iperf3_is_split_by_weight() {
    let Some(rig) = Rig::new("").filter(|_| has_programs(&["iperf3"])) else {
        return;
    };
    rig.add_ipv6();
    let classes = "rate = '50mbit'
        [[class]]
        name = 'two'
        weight = 2
        match = [{ address = '10.0.0.2', protocol = 'tcp', port = 5202 }]
        [[class]]
        name = 'five'
        weight = 5
        match = [{ dst = 'fd00::/64', dscp = 'af41' }]";
    for io in BACK_ENDS {
        let daemon = rig.start(io, classes);
        let flows = [
            (5201, "-c 10.0.0.2 -P 4"),
            (5202, "-c 10.0.0.2"),
            (5205, "-c fd00::2 -S 136"),
        ];
        let rates = iperf3(&rig, flows);
        daemon.stop(Signal::TERM);
        let sum: f64 = rates.iter().sum();
        // Headers take 6% of the link, and a busy machine may take more.
        assert!((38.0..48.5).contains(&sum), "{io}: {rates:?}");
        for (rate, weight) in rates.into_iter().zip([1.0, 2.0, 5.0]) {
            assert!(
                (rate / sum * 8.0 / weight - 1.0).abs() < 0.15,
                "{io}: {rates:?}"
            );
        }
    }
}

/// Sends random bytes over TCP, from the left to `address` on the right.
pub fn assert_tcp_carries(rig: &Rig, address: &str, len: usize) {
    assert_tcp_between(&rig.left, &rig.right, address, len);
}

pub fn assert_tcp_between(from: &Namespace, to: &Namespace, address: &str, len: usize) {
    let mut sent = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut sent);
    let patience = Duration::from_secs(10);
    let listener = to.enter(|| TcpListener::bind((address, 0))).unwrap();
    let address = listener.local_addr().unwrap();
    let mut writer = from
        .enter(|| TcpStream::connect_timeout(&address, patience))
        .unwrap();
    let (mut reader, _) = listener.accept().unwrap();
    reader.set_read_timeout(Some(patience)).unwrap();
    writer.set_write_timeout(Some(patience)).unwrap();
    let mut received = vec![0; len];
    thread::scope(|scope| {
        scope.spawn(|| writer.write_all(&sent).unwrap());
        reader.read_exact(&mut received).unwrap();
    });
    assert!(received == sent);
}

#[test]
fn tcp_crosses_intact_with_default_offloads() {
    let Some(rig) = Rig::new("") else { return };
    rig.add_ipv6();
    // Merged frames are cut into segments, cut into pieces, and left whole.
    for rate in ["100mbit", "1gbit", "100gbit"] {
        for io in BACK_ENDS {
            let daemon = rig.start(io, &format!("rate = '{rate}'"));
            assert_tcp_carries(&rig, "10.0.0.2", 1 << 20);
            assert_tcp_carries(&rig, "fd00::2", 1 << 20);
            assert_eq!(total(&daemon.stop(Signal::TERM), "lost_sending"), 0);
        }
    }
}

#[test]
fn a_merged_frame_of_more_than_64_kb_crosses_whole() {
    let Some(rig) = Rig::new("gso_max_size 400000") else {
        return;
    };
    rig.add_ipv6();
    let daemon = rig.start("af-packet", "rate = '100gbit'");
    let [_, mut right] = rig.taps();
    let mut longest = 0;
    // TCP merges that much only once it has measured a fast path.
    for _ in 0..20 {
        assert_tcp_carries(&rig, "fd00::2", 8 << 20);
        longest = right
            .receive(1)
            .iter()
            .map(Vec::len)
            .fold(longest, usize::max);
        if longest > 70_000 {
            break;
        }
    }
    assert!(longest > 70_000, "{longest}");
    assert_eq!(total(&daemon.stop(Signal::TERM), "lost_sending"), 0);
}

#[test]
fn tcp_in_a_tunnel_crosses_intact() {
    for checksum in ["udpcsum", "noudpcsum"] {
        let Some(rig) = Rig::new("") else { return };
        for (end, host) in [(&rig.left, 1), (&rig.right, 2)] {
            let remote = format!("remote 10.0.0.{} dstport 4789", 3 - host);
            end.run(&format!(
                "ip link add tunnel up type vxlan id 1 {remote} dev eth0 {checksum}"
            ));
            end.run(&format!("ip address add 10.1.0.{host}/24 dev tunnel"));
        }
        for io in BACK_ENDS {
            let daemon = rig.start(io, "rate = '10gbit'");
            let [_, mut right] = rig.taps();
            assert_tcp_carries(&rig, "10.1.0.2", 1 << 20);
            assert!(right.receive(1).iter().all(|frame| frame.len() <= 1_514));
            assert_eq!(total(&daemon.stop(Signal::TERM), "lost_sending"), 0);
        }
    }
}

fn with_type(ether_type: u16, len: usize) -> Vec<u8> {
    let mut frame: Vec<_> = (0..len).map(|at| at as u8).collect();
    frame[..6].fill(0xff);
    frame[12..14].copy_from_slice(&ether_type.to_be_bytes());
    frame
}

#[test]
fn every_kind_of_frame_crosses_unchanged_and_once() {
    let Some(rig) = Rig::new("mtu 9000") else {
        return;
    };
    let mut spanning_tree = with_type(38, 60);
    spanning_tree[..6].copy_from_slice(&[0x01, 0x80, 0xc2, 0, 0, 0]);
    let mut frames = vec![
        with_type(0x0806, 42),   // ARP
        with_type(0x88b5, 14),   // unknown, and empty
        with_type(0x88b5, 9014), // unknown, and jumbo
        with_type(0x0800, 30),   // not the IP that it claims to be
        with_type(0x8100, 64),   // a tag with a priority
        with_type(0x88a8, 9018), // a provider's tag on the longest frame
        spanning_tree,
        datagram(9).vlan(0).build(),
        datagram(9).vlan(7).len(9018).build(),
        datagram(9).vlan(7).vlan(8).pppoe().build(),
        datagram(9).mpls(99).build(),
        Frame::ip(
            "2001:db8::1".parse().unwrap(),
            "2001:db8::2".parse().unwrap(),
            253,
        )
        .build(),
    ];
    frames.sort();
    for io in BACK_ENDS {
        let daemon = rig.start(io, "rate = '1gbit'");
        let mut taps = rig.taps();
        for (from, to) in [(0, 1), (1, 0)] {
            taps[from].send(&frames);
            let mut arrived = taps[to].receive(frames.len());
            arrived.sort();
            assert!(arrived == frames, "{io}");
        }
        assert_eq!(
            total(&daemon.stop(Signal::TERM), "packets"),
            2 * frames.len()
        );
        assert!(taps.iter_mut().all(|tap| tap.receive(0).is_empty()), "{io}");
    }
}

#[test]
fn many_queues_and_threads_keep_each_flow_in_order() {
    let Some(rig) = Rig::new("numrxqueues 4 numtxqueues 4") else {
        return;
    };
    let flows: Vec<_> = (0..20).map(|port| numbered(port, 100, 100)).collect();
    let round = |serial: usize| flows.iter().map(move |flow| flow[serial].clone());
    let sent: Vec<_> = (0..100).flat_map(round).collect();
    for io in BACK_ENDS {
        for wait in ["adaptive", "metronome", "busy", "block"] {
            let rest = format!("rate = '1gbit'\nqueue = 'fifo'\nthreads = 4\nwait = '{wait}'");
            let daemon = rig.start(io, &rest);
            let [mut left, mut right] = rig.taps();
            left.send(&sent);
            let mut arrived = right.receive(sent.len());
            arrived.sort_by_key(|frame| [frame[36], frame[37]]);
            assert!(arrived == flows.concat(), "{io}, {wait}");
            daemon.stop(Signal::TERM);
        }
    }
}

#[test]
fn a_port_slower_than_the_rate_pauses_dequeueing() {
    let Some(rig) = Rig::new("").filter(|_| has_programs(&["tc"])) else {
        return;
    };
    rig.middle
        .run("tc qdisc add dev lan0 root tbf rate 20mbit burst 4k limit 8k");
    let classes =
        "rate = '1gbit'\nqueue = 'fifo'\n[[class]]\nname = 'late'\nmatch = [{ port = 2 }]";
    let daemon = rig.start("af-packet", classes);
    let [mut left, mut right] = rig.taps();
    let (flood, late) = (numbered(1, 1_500, 1_000), numbered(2, 1, 1_000));
    left.send(&flood);
    let mut arrived = right.receive(100);
    left.send(&late);
    arrived.extend(right.receive(1_501 - arrived.len()));
    // The flood stayed in its class, where the late frame could pass it, and none of it was lost.
    let place = arrived.iter().position(|frame| *frame == late[0]).unwrap();
    assert!(place < 1_400, "{place}");
    arrived.remove(place);
    assert!(arrived == flood);
    daemon.stop(Signal::TERM);
}

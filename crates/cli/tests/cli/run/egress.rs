//! A host's own programs, unchanged, on their way out. The host is the rig's middle.

use std::fs;
use std::net::UdpSocket;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fairwire_testbed::{Signal, eventually};
use serde_json::Value;
use socket2::SockRef;

use super::bridge::bridged;
use super::rig::{Daemon, Rig, total};
use super::traffic::{assert_tcp_between, assert_tcp_carries};

fn host(options: &str) -> Option<Rig> {
    let rig = Rig::new(options)?;
    rig.middle.run("ip address add 10.0.0.3/24 dev lan0");
    Some(rig)
}

fn start(rig: &Rig, rest: &str) -> Daemon {
    rig.start_with(&format!("[link]\negress = 'lan0'\n{rest}"))
}

/// A socket of the host with this mark, and its peer on the right.
fn sockets(rig: &Rig, mark: u32) -> [UdpSocket; 2] {
    let peer = rig.right.enter(|| UdpSocket::bind("10.0.0.2:0")).unwrap();
    SockRef::from(&peer).set_recv_buffer_size(1 << 20).unwrap();
    peer.set_read_timeout(Some(Duration::from_secs(10)))
        .unwrap();
    let socket = rig.middle.enter(|| UdpSocket::bind("10.0.0.3:0")).unwrap();
    SockRef::from(&socket).set_mark(mark).unwrap();
    socket.connect(peer.local_addr().unwrap()).unwrap();
    // Until ARP has answered, a socket's frames wait in a short queue.
    socket.send(b"hello").unwrap();
    peer.recv(&mut []).unwrap();
    [socket, peer]
}

fn packets(summary: &[Value], class: &str) -> u64 {
    let row = summary.iter().find(|row| row["class"] == class);
    row.map_or(0, |row| row["packets"].as_u64().unwrap())
}

#[test]
fn tcp_leaves_intact_however_it_is_merged() {
    // Merged frames are cut into segments, left whole, and longer than 64 kB.
    for (rate, options) in [
        ("100mbit", ""),
        ("100gbit", ""),
        ("100gbit", "gso_max_size 400000"),
    ] {
        let Some(rig) = host(options) else { return };
        rig.add_ipv6();
        let ipv6 = "/proc/sys/net/ipv6/conf";
        for interface in ["lan0", "default"] {
            let enable = || fs::write(format!("{ipv6}/{interface}/disable_ipv6"), "0");
            rig.middle.enter(enable).unwrap();
        }
        rig.middle.run("ip address add fd00::3/64 dev lan0 nodad");
        for (end, interface, own) in [(&rig.middle, "lan0", 3), (&rig.right, "eth0", 2)] {
            let remote = format!("remote 10.0.0.{} dstport 4789 dev {interface}", 5 - own);
            end.run(&format!("ip link add tunnel up type vxlan id 1 {remote}"));
            end.run(&format!("ip address add 10.1.0.{own}/24 dev tunnel"));
        }
        let daemon = start(&rig, &format!("rate = {{ up = '{rate}' }}"));
        for address in ["10.0.0.2", "fd00::2", "10.1.0.2"] {
            assert_tcp_between(&rig.middle, &rig.right, address, 2 << 20);
        }
        assert_tcp_between(&rig.right, &rig.middle, "10.0.0.3", 4 << 20);
        assert!(!rig.middle.run("ip address show fairwire0").contains("inet"));
        let summary = daemon.stop(Signal::TERM);
        assert!(
            (6 << 20..9 << 20).contains(&total(&summary, "bytes")),
            "{summary:?}"
        );
        assert_eq!(total(&summary, "lost_sending"), 0);
    }
}

#[test]
fn a_container_behind_the_host_is_shaped() {
    let Some(rig) = bridged("") else { return };
    let daemon = start(
        &rig,
        "rate = '1gbit'\n[[class]]\nname = 'tenant'\nmatch = [{ src = '10.0.0.1' }]",
    );
    assert_tcp_carries(&rig, "10.0.0.2", 1 << 20);
    assert!(packets(&daemon.stop(Signal::TERM), "tenant") > 16);
}

#[test]
fn marks_choose_classes() {
    let Some(rig) = host("") else { return };
    let classes = "rate = '1gbit'
        [[class]]
        name = 'exact'
        match = [{ mark = [7, 0xffffffff] }]
        [[class]]
        name = 'masked'
        match = [{ mark = '0x100/0xf00', protocol = 'udp' }]";
    let daemon = start(&rig, classes);
    for mark in [7, u32::MAX, 0x100, 0x1107, 0x1ff, 0, 8, 0x207, 0x307] {
        sockets(&rig, mark);
    }
    let summary = daemon.stop(Signal::TERM);
    let counts = ["exact", "masked", "default"].map(|class| packets(&summary, class));
    assert_eq!(counts, [2, 3, 4]);
}

#[test]
fn floods_get_their_shares_in_order_and_are_slowed_where_the_kernel_can() {
    let Some(rig) = host("") else { return };
    let classes = "rate = '20mbit'\n[[class]]\nname = 'heavy'\nweight = 10\nmatch = [{ mark = 1 }]";
    let daemon = start(&rig, classes);
    let is_over = AtomicBool::new(false);
    let flood = |[socket, _]: &[UdpSocket; 2]| {
        let mut datagram = [0; 1_000];
        let serials = (1_u32..).take_while(|_| !is_over.load(Relaxed));
        let send = |serial: u32| {
            datagram[..4].copy_from_slice(&serial.to_be_bytes());
            socket.send(&datagram).unwrap();
        };
        serials.map(send).count()
    };
    // Each peer's count of datagrams, and the last serial.
    let mut seen = [(0, 0); 2];
    let flows = [1, 0].map(|mark| sockets(&rig, mark));
    let mut receive_until = |heavy: usize| {
        eventually("the floods arrive", || {
            for ([_, peer], (count, last)) in flows.iter().zip(&mut seen) {
                let mut serial = [0; 4];
                peer.set_nonblocking(true).unwrap();
                while peer.recv(&mut serial).is_ok() {
                    assert!(u32::from_be_bytes(serial) > *last);
                    (*count, *last) = (*count + 1, u32::from_be_bytes(serial));
                }
            }
            seen[0].0 >= heavy
        });
        seen.map(|(count, _)| count)
    };
    let (early, late, sent) = thread::scope(|scope| {
        let senders = flows.each_ref().map(|flow| scope.spawn(|| flood(flow)));
        let ends = std::panic::AssertUnwindSafe(|| (receive_until(1_000), receive_until(4_000)));
        let ends = std::panic::catch_unwind(ends);
        is_over.store(true, Relaxed);
        let (early, late) = ends.unwrap();
        (early, late, senders.map(|sender| sender.join().unwrap()))
    });
    let ratio = (late[0] - early[0]) as f64 / (late[1] - early[1]) as f64;
    assert!((7.0..14.0).contains(&ratio), "{early:?}, {late:?}");
    if !daemon.log().contains("cannot slow") {
        assert!(
            sent[0] + sent[1] < 3 * (late[0] + late[1]),
            "{sent:?}, {late:?}"
        );
    }
}

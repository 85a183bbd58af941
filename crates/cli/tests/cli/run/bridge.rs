//! Between two members of a bridge, which keeps all its other work.

use std::fs;

use fairwire_testbed::{Namespace, Signal, eventually, has_programs, veth};

use super::rig::{BACK_ENDS, Rig, Tap, datagram, total};
use super::traffic::{assert_tcp_between, assert_tcp_carries};

/// The rig, with both of the middle's interfaces in `br0`, whose address is 10.0.0.3.
pub fn bridged(options: &str) -> Option<Rig> {
    let rig = Rig::new(options).filter(|_| has_programs(&["bridge"]))?;
    // Where it is built in, it would drop the tests' odd frames. A snooping bridge sends its own.
    let firewall = "/proc/sys/net/bridge/bridge-nf-call-iptables";
    let _ = rig.middle.enter(|| fs::write(firewall, "0"));
    for line in [
        "ip link add br0 address 02:00:00:00:00:09 up type bridge mcast_snooping 0",
        "ip link set wan0 master br0",
        "ip link set lan0 master br0",
        "ip address add 10.0.0.3/24 dev br0",
    ] {
        rig.middle.run(line);
    }
    Some(rig)
}

pub const fn station(number: u8) -> [u8; 6] {
    [2, 0, 0, 0, 0, number]
}

fn frame(from: u8, to: [u8; 6]) -> Vec<u8> {
    datagram(9).macs(station(from), to).build()
}

/// Has station 0 on the left and station 1 on the right exchange a frame, so that both are known.
pub fn introduce(taps: &mut [Tap; 2]) {
    for (from, to) in [(0, 1), (1, 0)] {
        let hello = [frame(from, station(to))];
        taps[usize::from(from)].send(&hello);
        assert_eq!(taps[usize::from(to)].receive(1), hello);
    }
}

#[test]
fn tcp_crosses_the_daemon_and_the_box_stays_reachable() {
    for io in BACK_ENDS {
        let Some(rig) = bridged("") else { return };
        rig.add_ipv6();
        let daemon = rig.start(io, "rate = '10gbit'");
        assert_tcp_carries(&rig, "10.0.0.2", 1 << 20);
        assert_tcp_carries(&rig, "fd00::2", 1 << 20);
        for (end, address) in [(&rig.left, "10.0.0.1"), (&rig.right, "10.0.0.2")] {
            assert_tcp_between(end, &rig.middle, "10.0.0.3", 1 << 20);
            assert_tcp_between(&rig.middle, end, address, 1 << 20);
        }
        let summary = daemon.stop(Signal::TERM);
        assert!(
            (2 << 20..3 << 20).contains(&total(&summary, "bytes")),
            "{io}: {summary:?}"
        );
        assert_eq!(total(&summary, "lost_sending"), 0);
    }
}

#[test]
fn each_member_and_the_box_get_one_copy_of_what_is_theirs() {
    for io in BACK_ENDS {
        let Some((rig, third)) = bridged("").zip(Namespace::new()) else {
            return;
        };
        veth((&rig.middle, "side0"), (&third, "eth0"), "");
        rig.middle.run("ip link set side0 master br0");
        let daemon = rig.start(io, "rate = '1gbit'");
        let mut ends = rig.taps();
        introduce(&mut ends);
        let [left, right] = ends;
        let mut taps = [
            left,
            right,
            Tap::open(&third, "eth0"),
            Tap::open(&rig.middle, "br0"),
        ];
        // A promiscuous bridge shows the box all that it forwards.
        let is_for_box = |frame: &Vec<u8>| frame[0] & 1 == 1 || frame[..6] == station(9);
        let tagged = datagram(9).macs(station(0), station(1)).vlan(7).build();
        let answer = datagram(9).macs(station(1), station(0)).vlan(7).build();
        let group = [1, 0, 0x5e, 1, 2, 3];
        // Who sends what, and who gets it.
        let cases: [(usize, Vec<u8>, &[usize]); 13] = [
            (0, frame(0, [0xff; 6]), &[1, 2, 3]),
            (1, frame(1, group), &[0, 2, 3]),
            (2, frame(2, [0xff; 6]), &[0, 1, 3]),
            (0, frame(0, station(7)), &[1, 2]),
            (0, frame(0, station(1)), &[1]),
            (0, frame(0, station(2)), &[2]),
            (0, frame(5, station(0)), &[]),
            (1, frame(1, station(9)), &[3]),
            (0, tagged.clone(), &[1]),
            (1, answer, &[0]),
            (0, tagged, &[1]),
            // Station 1 moves to the third member.
            (2, frame(1, [0xff; 6]), &[0, 1, 3]),
            (0, frame(0, station(1)), &[2]),
        ];
        let mut transit = 2;
        for (from, sent, receivers) in cases {
            taps[from].send(std::slice::from_ref(&sent));
            for &to in receivers {
                let mut arrived = Vec::new();
                while arrived.is_empty() {
                    arrived = taps[to].receive(1);
                    arrived.retain(|frame| to != 3 || is_for_box(frame));
                }
                assert_eq!(
                    arrived,
                    std::slice::from_ref(&sent),
                    "{io}: from {from} to {to}"
                );
                transit += usize::from(from + to == 1);
            }
        }
        assert_eq!(
            total(&daemon.stop(Signal::TERM), "packets"),
            transit,
            "{io}"
        );
        assert!(
            taps[..3].iter_mut().all(|tap| tap.receive(0).is_empty()),
            "{io}"
        );
        assert!(!taps[3].receive(0).iter().any(is_for_box), "{io}");
    }
}

#[test]
fn nothing_crosses_that_the_bridge_would_stop() {
    let barriers = [
        // Spanning tree holds a member that comes up in its listening state.
        &[
            "ip link set br0 down type bridge stp_state 1",
            "ip link set br0 up",
        ],
        &[
            "bridge link set dev wan0 isolated on",
            "bridge link set dev lan0 isolated on",
        ],
    ];
    for (io, barrier) in BACK_ENDS
        .into_iter()
        .flat_map(|io| barriers.map(|it| (io, it)))
    {
        let Some(rig) = bridged("") else { return };
        let daemon = rig.start(io, "rate = '1gbit'");
        let mut taps = rig.taps();
        introduce(&mut taps);
        for line in barrier {
            rig.middle.run(line);
        }
        let sent = [frame(0, station(1))];
        eventually("the barrier holds", || {
            taps[0].send(&sent);
            std::thread::sleep(std::time::Duration::from_millis(100));
            !taps[1].receive(0).contains(&sent[0])
        });
        daemon.stop(Signal::TERM);
    }
}

#[test]
fn a_member_may_leave_and_come_back() {
    for io in BACK_ENDS {
        let Some(rig) = bridged("") else { return };
        let daemon = rig.start(io, "rate = '1gbit'");
        rig.middle.run("ip link set lan0 nomaster");
        daemon.await_log("no longer in one bridge");
        rig.middle.run("ip link set lan0 master br0");
        daemon.await_log("both interfaces again");
        introduce(&mut rig.taps());
        assert_eq!(total(&daemon.stop(Signal::TERM), "packets"), 2);
    }
}

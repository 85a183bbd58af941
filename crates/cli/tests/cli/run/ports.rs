//! UDP, memif and DPDK ports: two daemons meet on one, each with an interface at its other end.

use fairwire_testbed::{Signal, eventually};

use super::rig::{Daemon, Rig, total};
use super::traffic::assert_tcp_between;

fn link(first: &str, second: &str) -> String {
    format!("[link]\nbetween = ['{first}', '{second}']\nrate = '10gbit'")
}

/// With the kernel's default offloads, so merged frames have to be cut and checksums finished.
fn assert_carries_tcp(rig: &Rig) {
    assert_tcp_between(&rig.left, &rig.right, "10.0.0.2", 2 << 20);
    assert_tcp_between(&rig.right, &rig.left, "10.0.0.1", 2 << 20);
}

fn assert_stops_without_loss(daemon: Daemon) {
    let summary = daemon.stop(Signal::TERM);
    assert!(total(&summary, "bytes") > 4 << 20);
    assert_eq!(total(&summary, "lost_sending"), 0);
}

#[test]
fn tcp_crosses_udp() {
    let Some(rig) = Rig::new("") else { return };
    rig.middle.run("ip link set lo up");
    let near = rig.start_with(&link("wan0", "udp:127.0.0.1:1,127.0.0.1:2"));
    let _far = rig.start_with(&link("udp:127.0.0.1:2,127.0.0.1:1", "lan0"));
    assert_carries_tcp(&rig);
    assert_stops_without_loss(near);
}

#[test]
fn tcp_crosses_memif_again_after_either_end_is_killed() {
    let Some(rig) = Rig::new("") else { return };
    let links = [
        link("wan0", "memif:@m"),
        link("memif:@m,role=client", "lan0"),
    ];
    let mut daemons = links.each_ref().map(|link| rig.start_with(link));
    let connections = |daemon: &Daemon| daemon.log().matches("is connected").count();
    daemons.iter().for_each(|it| it.await_log("is connected"));
    assert_carries_tcp(&rig);
    for (killed, other) in [(0, 1), (1, 0)] {
        let before = connections(&daemons[other]);
        daemons[killed].process.signal(Signal::KILL).unwrap();
        daemons[killed].await_exit();
        daemons[killed] = rig.start_with(&links[killed]);
        daemons[killed].await_log("is connected");
        eventually("it reconnects", || connections(&daemons[other]) > before);
        assert_carries_tcp(&rig);
    }
    let [_server, client] = daemons;
    assert_stops_without_loss(client);
}

#[cfg(feature = "dpdk")]
#[test]
fn tcp_crosses_dpdk_devices() {
    let Some(rig) = Rig::new("") else { return };
    let device = |name| format!("dpdk:net_memif_{name},socket={name},rxq=1");
    let near = rig.start_with(&link("wan0", "memif:@a"));
    let far = rig.start_with(&link("memif:@b", "lan0"));
    let middle = rig.start_with(&link(&device("a"), &device("b")));
    near.await_log("is connected");
    far.await_log("is connected");
    assert_carries_tcp(&rig);
    assert!(total(&middle.stop(Signal::TERM), "bytes") > 4 << 20);
}

#[test]
fn a_port_that_cannot_be_opened_is_named() {
    let Some(rig) = Rig::new("") else { return };
    for (port, reason) in [
        ("udp:192.0.2.1:1,192.0.2.2:1", "os error"),
        ("memif:/nowhere/m", "cannot listen"),
        ("dpdk:net_nothing0", "DPDK"),
    ] {
        let mut daemon = rig.spawn("", &link("wan0", port));
        assert_eq!(daemon.await_exit().code(), Some(1));
        let log = daemon.log();
        assert!(log.contains(port) && log.contains(reason), "{log}");
    }
}

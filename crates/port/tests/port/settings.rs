//! Finding interfaces, and leaving them as they were found.

use fairwire_port::{Error, Interface, PacketPort};
use fairwire_testbed::has_programs;

use crate::cables::{BOTH, Backend, Cables, PACKET, receive, send_bytes};

#[test]
fn settings_are_made_and_restored() {
    let Some(cables) = Cables::new("").filter(|_| has_programs(&["ethtool"])) else {
        return;
    };
    cables.inside.run("ethtool -K port1 rxvlan off");
    cables.inside.run("ethtool -K port0 rx-gro-list on");
    let state = || {
        ["ip -d link", "ethtool -k port0", "ethtool -k port1"].map(|line| cables.inside.run(line))
    };
    let before = state();
    assert!(before[1].contains("rx-vlan-offload: on"));
    for backend in BOTH {
        let ports = cables.open(backend);
        let during = state();
        assert_eq!(during[0].matches("promiscuity 1").count(), 2);
        assert_eq!(
            during[1].contains("rx-vlan-offload: off"),
            backend == Backend::Xdp
        );
        assert!(during[1].contains("rx-gro-list: off"));
        drop(ports);
        assert_eq!(state(), before, "{backend:?}");
    }
}

#[test]
fn what_a_killed_process_turned_off_is_restored_by_the_next() {
    let Some(cables) = Cables::new("").filter(|_| has_programs(&["ethtool"])) else {
        return;
    };
    let state = || ["ip link show port0", "ethtool -k port0"].map(|line| cables.inside.run(line));
    let (before, ports) = (state(), cables.open(Backend::Xdp));
    let during = state();
    drop(ports);
    // What a kill would have left.
    cables
        .inside
        .run("ethtool -K port0 rxvlan off rx-vlan-stag-hw-parse off");
    for name in during[0].lines().filter(|line| line.contains("altname")) {
        cables
            .inside
            .run(&format!("ip link property add dev port0 {name}"));
    }
    assert_eq!(state()[1], during[1]);
    drop(cables.inside.enter(|| PacketPort::watch("port0")).unwrap());
    assert_eq!(state()[1], during[1]);
    drop(cables.open(PACKET));
    assert_eq!(state(), before);
}

#[test]
fn interfaces_are_found_by_any_of_their_names() {
    let Some(cables) = Cables::new("mtu 1400") else {
        return;
    };
    cables
        .inside
        .run("ip link property add dev port0 altname the-uplink-to-the-world");
    let find = |name| cables.inside.enter(|| Interface::find(name));
    let found = find("the-uplink-to-the-world").unwrap();
    assert_eq!(
        (&*found.name, found.mtu, found.has_carrier),
        ("port0", 1400, true)
    );
    assert!(matches!(find("lo"), Err(Error::NotEthernet(_))));
    assert_eq!(
        find("eth9").unwrap_err().to_string(),
        "there is no interface \"eth9\"; this network namespace has lo, port0, port1"
    );
    for name in ["", "port0\0", &"n".repeat(127), &"n".repeat(70_000)] {
        let found = cables.inside.enter(|| Interface::find(name));
        assert!(matches!(found, Err(Error::NoInterface { .. })));
    }
    cables.inside.run("ip link delete port0");
    assert_eq!(cables.inside.enter(|| found.refresh()).unwrap(), None);
}

#[test]
fn closed_ports_keep_none_of_their_pool() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let peers = cables.peers();
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        let pool = cache.pool().clone();
        // One frame is left unread, one outlives its port, and one has just been sent.
        send_bytes(&peers[0], &mut cache, &[vec![1; 60]]);
        let kept = receive(&*ports[0], &mut cache, 1);
        send_bytes(&peers[0], &mut cache, &[vec![2; 60]]);
        send_bytes(&*ports[1], &mut cache, &[vec![3; 60]]);
        drop((ports, cache));
        assert_eq!(
            (pool.in_use(), &kept[0][..]),
            (1, &[1; 60][..]),
            "{backend:?}"
        );
    }
}

//! Finding interfaces, and leaving them as they were found.

use fairwire_port::{Error, Interface};
use fairwire_testbed::has_programs;

use crate::cables::{BOTH, Backend, Cables};

#[test]
fn settings_are_made_and_restored() {
    let Some(cables) = Cables::new("").filter(|_| has_programs(&["ethtool"])) else {
        return;
    };
    cables.inside.run("ethtool -K port1 rxvlan off");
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
        drop(ports);
        assert_eq!(state(), before, "{backend:?}");
    }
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
    cables.inside.run("ip link delete port0");
    assert_eq!(cables.inside.enter(|| found.refresh()).unwrap(), None);
}

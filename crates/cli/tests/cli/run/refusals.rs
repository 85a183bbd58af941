//! What the daemon says when it cannot start.

use fairwire_testbed::has_programs;

use super::bridge::bridged;
use super::rig::{BACK_ENDS, Daemon, Rig, config};

#[track_caller]
fn assert_refuses(mut daemon: Daemon, advice: &str) {
    assert_eq!(daemon.await_exit().code(), Some(1));
    assert!(daemon.log().contains(advice), "{}", daemon.log());
}

#[test]
fn wrong_interfaces_are_named() {
    let Some(rig) = Rig::new("") else { return };
    for (between, advice) in [
        ("", "add `between"),
        (
            "between = ['wan0', 'lan1']",
            "no interface \"lan1\"; this network namespace has lo, wan0",
        ),
        (
            "between = ['wan0', 'lo']",
            "lo is not an Ethernet interface",
        ),
    ] {
        assert_refuses(
            rig.spawn("", &format!("[link]\nrate = '1gbit'\n{between}")),
            advice,
        );
    }
}

#[test]
fn a_missing_privilege_is_named_and_the_named_ones_are_enough() {
    let [packet, xdp] = BACK_ENDS.map(|io| config(io, "rate = '1gbit'"));
    let egress = "[link]\negress = 'lan0'\nrate = '1gbit'";
    for (is_bridged, config, needs) in [
        (false, &*packet, "net_raw,net_admin"),
        (false, &xdp, "net_raw,net_admin,bpf,ipc_lock"),
        (false, egress, "net_raw,net_admin,bpf"),
        (true, &packet, "net_raw,net_admin,bpf"),
        (true, &xdp, "net_raw,net_admin,bpf,ipc_lock"),
    ] {
        let rig = if is_bridged {
            bridged("")
        } else {
            Rig::new("")
        };
        let Some(rig) = rig.filter(|_| has_programs(&["setpriv"])) else {
            return;
        };
        let advice = format!("setcap cap_{}+ep", needs.replace(',', ",cap_"));
        assert_refuses(rig.spawn("setpriv --bounding-set -all", config), &advice);
        let granted = format!("setpriv --bounding-set -all,+{}", needs.replace(',', ",+"));
        rig.start_under(&granted, config);
    }
}

#[test]
fn nothing_else_may_forward_the_same_frames() {
    let Some(rig) = Rig::new("") else { return };
    let second = || rig.spawn("", &config("af-packet", "rate = '1gbit'"));
    let first = rig.start("af-packet", "rate = '1gbit'");
    assert_refuses(
        second(),
        &format!("another fairwire, process {}", first.process.0.id()),
    );
    rig.middle.run("ip link add br0 type bridge");
    rig.middle.run("ip link set wan0 master br0");
    rig.middle.run("ip link set lan0 master br0");
    assert_refuses(first, "frames would cross twice");
}

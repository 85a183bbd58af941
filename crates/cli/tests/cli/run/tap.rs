//! A TAP as one end of the link.

use fairwire_port::TapPort;
use fairwire_testbed::Signal;

use super::rig::{Rig, Tap, numbered, total};
use super::traffic::assert_tcp_between;

const LINK: &str = "[link]\nbetween = ['wan0', 'tap:guest0']\nrate = '10gbit'";

#[test]
fn a_tap_is_made_for_the_run_and_carries_tcp_both_ways() {
    let Some(rig) = Rig::new("") else { return };
    let before = rig.middle.run("ip link");
    let daemon = rig.start_with(LINK);
    // Or the box would also answer for the guest's address on wan0.
    rig.middle.run("ip link set wan0 arp off");
    rig.middle.run("ip address add 10.0.0.3/24 dev guest0");
    assert_tcp_between(&rig.left, &rig.middle, "10.0.0.3", 2 << 20);
    assert_tcp_between(&rig.middle, &rig.left, "10.0.0.1", 2 << 20);
    let summary = daemon.stop(Signal::TERM);
    assert!(total(&summary, "bytes") > 4 << 20);
    assert_eq!(total(&summary, "lost_sending"), 0);
    rig.middle.run("ip link set wan0 arp on");
    assert_eq!(rig.middle.run("ip link"), before);
}

#[test]
fn a_tap_that_exists_is_used_and_stays() {
    let Some(rig) = Rig::new("") else { return };
    rig.middle.run("ip tuntap add guest0 mode tap");
    let daemon = rig.start_with(LINK);
    let (mut guest, sent) = (Tap::open(&rig.middle, "guest0"), numbered(9, 100, 1_514));
    rig.taps()[0].send(&sent);
    assert!(guest.receive(sent.len()) == sent);
    daemon.stop(Signal::TERM);
    rig.middle.run("ip link show guest0");
}

#[test]
fn a_hypervisor_keeps_its_own_tap_which_is_named_as_an_interface() {
    let Some(rig) = Rig::new("") else { return };
    let machine = rig.middle.enter(|| TapPort::open("guest0")).unwrap();
    let mut refused = rig.spawn("", LINK);
    assert_eq!(refused.await_exit().code(), Some(1));
    assert!(
        refused.log().contains("leave out `tap:`"),
        "{}",
        refused.log()
    );

    let _daemon = rig.start_with(&LINK.replace("tap:", ""));
    let [left, _] = rig.taps();
    let (mut ends, sent) = ([left, Tap::over(machine)], numbered(9, 100, 1_514));
    for (from, to) in [(0, 1), (1, 0)] {
        ends[from].send(&sent);
        assert!(ends[to].receive(sent.len()) == sent);
    }
}

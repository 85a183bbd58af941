//! What the daemon may still do once it is running.

use std::fs;
use std::os::unix::fs::chown;

use fairwire_testbed::{Signal, has_programs};
use tempfile::TempDir;

use super::rig::{BACK_ENDS, Daemon, Rig, config, numbered};

const DAC_OVERRIDE: u64 = 1 << 1;
const DAC_READ_SEARCH: u64 = 1 << 2;
const NET_ADMIN: u64 = 1 << 12;
const NOBODY: u32 = 65534;

/// A rule on `host` starts the inspector's threads too.
const REST: &str = "rate = '100mbit'\n[[class]]\nname = 'a'\nmatch = [{ host = 'example.com' }]";

#[track_caller]
fn assert_every_thread_has(daemon: &Daemon, kept: u64) {
    daemon.await_log("shaping");
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.process.0.id())).unwrap();
    let statuses: Vec<_> = threads
        .filter_map(|thread| fs::read_to_string(thread.unwrap().path().join("status")).ok())
        .collect();
    assert!(statuses.iter().any(|status| status.contains("metronome")));
    for status in statuses {
        for (set, bits) in [("Eff", kept), ("Prm", kept), ("Inh", 0), ("Amb", 0)] {
            assert!(
                status.contains(&format!("Cap{set}:\t{bits:016x}")),
                "{status}"
            );
        }
        assert!(status.contains("NoNewPrivs:\t1"), "{status}");
    }
}

#[test]
fn every_thread_keeps_only_net_admin_and_forwarding_goes_on() {
    let Some(rig) = Rig::new("") else { return };
    for io in BACK_ENDS {
        let daemon = rig.start(io, REST);
        assert_every_thread_has(&daemon, NET_ADMIN);
        let [mut left, mut right] = rig.taps();
        let frames = numbered(9, 20, 100);
        left.send(&frames);
        assert_eq!(right.receive(20), frames);
        daemon.stop(Signal::TERM);
    }
}

#[test]
fn the_services_capabilities_are_enough_for_each_way_to_deploy() {
    let (Some(rig), true) = (Rig::new(""), has_programs(&["setpriv"])) else {
        return;
    };
    let unit = include_str!("../../../../../packaging/fairwire.service");
    let set = unit
        .lines()
        .find_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let set = set
        .unwrap()
        .to_lowercase()
        .replace(' ', ",")
        .replace("cap_", "+");
    let wrapper = format!("setpriv --bounding-set=-all,{set}");
    let run = |config: &str| {
        let daemon = rig.spawn(&wrapper, config);
        assert_every_thread_has(&daemon, NET_ADMIN);
        daemon.stop(Signal::TERM);
    };
    run("[link]\negress = 'wan0'\nrate = '1gbit'");
    run(&config("af-xdp", REST));
    rig.middle.run("ip link add br0 up type bridge");
    for port in ["wan0", "lan0"] {
        rig.middle.run(&format!("ip link set {port} master br0"));
    }
    for io in BACK_ENDS {
        run(&config(io, REST));
    }
}

#[test]
fn sockets_need_none_unless_their_files_are_another_users() {
    let Some(rig) = Rig::new("") else { return };
    rig.middle.run("ip link set lo up");
    let udp = "'udp:127.0.0.1:7000,127.0.0.1:7001'";
    let config = |other: &str| format!("[link]\nrate = '1gbit'\nbetween = [{udp}, '{other}']");
    let daemon = rig.spawn("", &config("udp:127.0.0.1:7002,127.0.0.1:7003"));
    assert_every_thread_has(&daemon, 0);
    daemon.stop(Signal::TERM);

    let home = TempDir::new().unwrap();
    chown(&home, Some(NOBODY), Some(NOBODY)).unwrap();
    let socket = home.path().join("memif");
    let daemon = rig.spawn("", &config(&format!("memif:{}", socket.display())));
    assert_every_thread_has(&daemon, DAC_OVERRIDE);
    assert!(socket.exists());
    daemon.stop(Signal::TERM);
    assert!(!socket.exists());
}

#[test]
fn a_file_in_a_private_home_can_still_be_reloaded() {
    let Some(rig) = Rig::new("") else { return };
    // This wrapper gives the file's folder away, and then runs the daemon.
    let scripts = TempDir::new().unwrap();
    let wrapper = scripts.path().join("give");
    let script = format!(
        "for file; do :; done\nchown {NOBODY} \"${{file%/*}}\"\nchmod 700 \"${{file%/*}}\"\nexec \"$@\""
    );
    fs::write(&wrapper, script).unwrap();
    let daemon = rig.spawn(
        &format!("sh {}", wrapper.display()),
        &config("af-packet", REST),
    );
    assert_every_thread_has(&daemon, NET_ADMIN | DAC_READ_SEARCH);
    daemon.process.signal(Signal::HUP).unwrap();
    daemon.await_log("reloaded");
}

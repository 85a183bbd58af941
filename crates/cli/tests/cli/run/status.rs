//! `fairwire status`, and who gets to ask which daemon.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use fairwire_client::{Frames, Grants, Options};
use fairwire_daemon::control::{Choice, Remote, RemoteError};
use fairwire_testbed::{Namespace, Signal, eventually, veth};
use rustix::thread::{Uid, set_thread_res_uid};
use serde_json::Value;
use tempfile::TempDir;

use super::rig::{Rig, config, numbered};

const SITE: &str = "rate = '100mbit'\n[[class]]\nname = 'site'\n[[class]]\nname = 'other'";
const HOME: &str = "[[class]]\nname = 'home'\nparent = 'site'\nmax = '80kbit'
    queue = 'fifo'\nlimit = 200\nmatch = [{ dst_port = 9 }]";

fn down(status: &[Value], key: &str, value: &str) -> Value {
    let is_it = |row: &&Value| row[key] == value && row["direction"] == "down";
    status.iter().find(is_it).unwrap().clone()
}

#[test]
fn every_frame_is_accounted_for_even_after_its_class_has_gone() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", &format!("{SITE}\n{HOME}"));
    rig.taps()[0].send(&numbered(9, 500, 1_000));
    let mut status = Vec::new();
    eventually("the frames have come, and their rate is known", || {
        status = rig.ask("status").unwrap();
        let link = down(&status, "kind", "link");
        let [out, dropped, queued] = ["out", "dropped", "queued"].map(|it| link[it].as_u64());
        assert_eq!(
            link["in"],
            out.unwrap() + dropped.unwrap() + queued.unwrap()
        );
        link["in"] == 500 && link["rate_bps"] != 0
    });
    let (link, home) = (
        down(&status, "kind", "link"),
        down(&status, "class", "home"),
    );
    let site = down(&status, "class", "site");
    assert_eq!(
        (&home["parent"], &home["ceiling_bps"]),
        (&site["class"], &80_000.into())
    );
    assert!(link["dropped"] != 0 && link["dropped"] == home["limit_drops"]);
    assert!(home["backlog"] != 0 && home["delay_p99_us"].is_u64());
    for field in ["packets", "backlog", "drops", "rate_bps"] {
        assert_eq!(home[field], site[field]);
    }
    let kinds = |kind: &str| status.iter().filter(|row| row["kind"] == kind).count();
    assert!(kinds("class") == 10 && kinds("port") == 2 && kinds("thread") >= 2);
    assert_eq!(rig.ask("status site").unwrap().len(), 4);
    assert!(rig.ask("status nobody").unwrap_err().contains("no class"));

    // A parent keeps what a child counted before it moved away.
    daemon.rewrite(&config(
        "af-packet",
        &format!("{SITE}\n{}", HOME.replace("site", "other")),
    ));
    rig.ask("reload").unwrap();
    let status = rig.ask("status").unwrap();
    let drops = ["site", "other", "home"].map(|it| down(&status, "class", it)["drops"].clone());
    assert_eq!(
        drops,
        [link["dropped"].clone(), 0.into(), link["dropped"].clone()]
    );
    assert_eq!(down(&status, "kind", "link")["in"], 500);
}

#[test]
fn a_daemon_at_an_egress_or_for_clients_alone_reports_and_reloads() {
    let Some(rig) = Rig::new("") else { return };
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("clients");
    let rest = format!("rate = '1gbit'\n[clients]\nsocket = {socket:?}");
    for (place, links, ports) in [("egress = 'lan0'", 1, 2), ("", 2, 0)] {
        let _daemon = rig.start_with(&format!("[link]\n{place}\n{rest}"));
        let options = Options::new("default").socket(&socket);
        // Each of the two takes only one kind of client.
        let _clients = (Frames::connect(&options), Grants::connect(&options));
        assert_eq!(rig.ask("reload").unwrap()[0]["classes"], 2);
        let status = rig.ask("status").unwrap();
        let kinds = |kind: &str| status.iter().filter(|row| row["kind"] == kind).count();
        assert_eq!(
            ["link", "class", "port"].map(kinds),
            [links, 2 * links, ports]
        );
        assert_eq!(status.last().unwrap()["clients"], 1);
    }
}

#[test]
fn daemons_on_other_ports_and_in_other_namespaces_are_told_apart() {
    let Some(rig) = Rig::new("") else { return };
    let Some(spare) = Namespace::new() else {
        return;
    };
    assert!(
        rig.ask("status")
            .unwrap_err()
            .contains("no fairwire is running")
    );
    for (own, far) in [("wan1", "eth0"), ("lan1", "eth1")] {
        veth((&rig.middle, own), (&spare, far), "");
    }
    let first = rig.start("af-packet", "rate = '1mbit'");
    let second = rig.start_with("[link]\nbetween = ['wan1', 'lan1']\nrate = '2mbit'");
    let error = rig.ask("reload").unwrap_err();
    assert!(error.contains("on wan0 and lan0") && error.contains("on wan1 and lan1"));
    let rate =
        |choice: &str| rig.ask(&format!("status {choice}")).unwrap()[0]["ceiling_bps"].take();
    assert_eq!(rate("-i lan0"), 1_000_000);
    assert_eq!(rate(&format!("--pid {}", second.process.0.id())), 2_000_000);
    assert!(rig.ask("status -i eth9").unwrap_err().contains("no such"));
    let outside = spare.enter(|| Remote::connect(&Choice::default()).err());
    assert!(matches!(outside, Some(RemoteError::NotRunning)));
    drop(first);
    assert_eq!(rate(""), 2_000_000);
}

/// Connects to the control socket of the calling thread's network namespace.
fn dial() -> UnixStream {
    let table = std::fs::read_to_string("/proc/thread-self/net/unix").unwrap();
    let mut names = table
        .split_whitespace()
        .filter_map(|it| it.strip_prefix('@'));
    let name = names.find(|name| name.starts_with("fairwire/control/"));
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.unwrap()).unwrap()).unwrap()
}

#[test]
fn only_its_owner_is_answered_and_nonsense_harms_nothing() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", "rate = '1gbit'");
    rig.middle.enter(|| {
        let nobody = Uid::from_raw(65_534);
        set_thread_res_uid(nobody, nobody, nobody).unwrap();
        let refusal = Remote::connect(&Choice::default()).err();
        assert!(matches!(refusal, Some(RemoteError::Forbidden)));
        assert_eq!(dial().read(&mut [0]).unwrap(), 0);
    });
    let _silent = rig.middle.enter(dial);
    for nonsense in [&b"\xff\xff\xff\xff"[..], b"\x01\0\0\0\x77"] {
        let mut socket = rig.middle.enter(dial);
        socket.write_all(nonsense).unwrap();
        assert!(socket.read_to_end(&mut Vec::new()).unwrap() > 0);
    }
    rig.ask("status").unwrap();
    daemon.stop(Signal::TERM);
}

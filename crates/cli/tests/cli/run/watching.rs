//! Prometheus, systemd and a terminal, each watching a daemon.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::process::Command;
use std::time::Duration;

use fairwire_testbed::{Process, Signal, eventually, has_programs};
use tempfile::TempDir;

use super::rig::{Rig, config, numbered};

fn request(rig: &Rig, line: &str) -> String {
    let mut stream = (rig.middle.enter(|| TcpStream::connect("127.0.0.1:9464"))).unwrap();
    let request = format!("{line} HTTP/1.1\r\nHost: localhost\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// So many subscribers in one site. The last has the tests' flow.
fn provider(site: &str, subscribers: usize) -> String {
    let mut text = format!("[[class]]\nname = '{site}'\n");
    for number in 1..=subscribers {
        text += &format!("[[class]]\nname = 'home-{number}'\nparent = '{site}'\n");
    }
    text + "match = [{ dst_port = 9 }]\n"
}

#[test]
fn metrics_are_off_unless_asked_for_then_on_loopback_and_pass_promtool() {
    let Some(rig) = Rig::new("").filter(|_| has_programs(&["promtool", "ss"])) else {
        return;
    };
    rig.middle.run("ip link set lo up");
    let listening = || rig.middle.run("ss --listening --tcp --numeric --no-header");
    let quiet = rig.start("af-packet", "rate = '1gbit'");
    assert_eq!(listening(), "");
    quiet.stop(Signal::TERM);

    let classes = provider(r#"Zoë "site" \ {1}"#, 50);
    let rest = format!("rate = '1gbit'\n[metrics]\nlisten = 9464\nmax_classes = 5\n{classes}");
    let _daemon = rig.start("af-packet", &rest);
    assert!(listening().contains("127.0.0.1:9464"));
    let [mut left, mut right] = rig.taps();
    left.send(&numbered(9, 10, 100));
    right.receive(10);

    let answer = request(&rig, "GET /metrics");
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("HTTP/1.1 200") && head.ends_with(&body.len().to_string()));
    for line in [
        r#"fairwire_class_sent_packets_total{direction="down",class="Zoë \"site\" \\ {1}"} 10"#,
        r#"fairwire_class_backlog_packets{direction="up",class="home-2"} 0"#,
        r#"fairwire_link_sent_bytes_total{direction="down"} 1240"#,
        "fairwire_classes_omitted 48",
    ] {
        assert!(body.lines().any(|it| it == line), "{line} in {body}");
    }
    assert!(!body.contains("home-3") && body.contains("fairwire_class_delay_seconds{"));

    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("body"), body).unwrap();
    let mut promtool = Command::new("promtool");
    promtool.stdin(File::open(folder.path().join("body")).unwrap());
    let verdict = promtool.args(["check", "metrics"]).output().unwrap();
    assert!(verdict.status.success(), "{verdict:?}");
    for (line, code) in [("GET /", "404"), ("POST /metrics", "405"), ("\0", "400")] {
        assert!(request(&rig, line).starts_with(&format!("HTTP/1.1 {code}")));
    }
}

#[test]
fn systemd_hears_of_readiness_reloads_health_and_the_end() {
    let Some(rig) = Rig::new("") else { return };
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    assert_notifies(&rig, &manager, path.to_str().unwrap());
    let name = SocketAddr::from_abstract_name("notify").unwrap();
    let manager = rig.middle.enter(|| UnixDatagram::bind_addr(&name)).unwrap();
    assert_notifies(&rig, &manager, "@notify");
}

fn assert_notifies(rig: &Rig, manager: &UnixDatagram, address: &str) {
    (manager.set_read_timeout(Some(Duration::from_secs(30)))).unwrap();
    let hear = |wanted: &str| loop {
        let mut buffer = [0; 4096];
        let len = manager.recv(&mut buffer).unwrap();
        let message = String::from_utf8_lossy(&buffer[..len]).into_owned();
        if message.contains(wanted) {
            return message;
        }
        assert_eq!(message.trim(), "WATCHDOG=1");
    };
    let socket = format!("NOTIFY_SOCKET={address} WATCHDOG_USEC=400000");
    let mut daemon = rig.spawn(
        &format!("env {socket}"),
        &config("af-packet", "rate = '1gbit'"),
    );
    hear("READY=1");
    hear("WATCHDOG=1");
    hear("WATCHDOG=1");
    daemon.rewrite("[link]\nrate = 'fast'");
    daemon.process.signal(Signal::HUP).unwrap();
    assert!(hear("RELOADING=1").contains("MONOTONIC_USEC="));
    assert!(hear("READY=1").contains("by the old configuration"));
    daemon.process.signal(Signal::TERM).unwrap();
    hear("STOPPING=1");
    assert!(daemon.await_exit().success());
}

#[test]
fn top_sorts_searches_and_outlives_the_daemon() {
    let Some(rig) = Rig::new("").filter(|_| has_programs(&["tmux"])) else {
        return;
    };
    let daemon = rig.start(
        "af-packet",
        &format!("rate = '1gbit'\n{}", provider("north", 999)),
    );
    assert!(rig.ask("top").unwrap_err().contains("draws in a terminal"));
    let folder = TempDir::new().unwrap();
    let socket = folder.path().join("tmux");
    let prefix = format!("tmux -u -f /dev/null -S {}", socket.display());
    let _server = Process(rig.middle.command(&format!("{prefix} -D")).spawn().unwrap());
    eventually("tmux listens", || UnixStream::connect(&socket).is_ok());
    let tmux = |line: &str| rig.middle.run(&format!("{prefix} {line}"));
    let top = concat!(env!("CARGO_BIN_EXE_fairwire"), " top");
    tmux(&format!("new-session -d -x 130 -y 12 {top}"));
    // Waits for the list of classes to start with these, after a key.
    let see = |keys: &str, names: &[&str]| {
        tmux(&format!("send-keys {keys}"));
        eventually(&format!("{keys} shows {names:?}"), || {
            let screen = tmux("capture-pane -p");
            let mut lines = screen.lines().skip(5);
            (names.iter()).all(|name| lines.next().is_some_and(|line| line.contains(name)))
        });
    };
    see("", &["north +999", "default"]);
    see("Right", &["north", "├ home-1 ", "├ home-2 "]);
    see("/ H O M E - 5 0 0 Enter", &["north", "└ home-500"]);
    see("S Escape", &["(control)", "default", "north"]);
    see("s f", &["home-1 "]);
    let [mut left, _] = rig.taps();
    eventually("the busy class comes first", || {
        left.send(&numbered(9, 1, 1_000));
        tmux("capture-pane -p")
            .lines()
            .nth(5)
            .unwrap()
            .starts_with("home-999")
    });
    tmux("resize-window -x 3 -y 2");
    tmux("resize-window -x 80 -y 12");
    drop(daemon);
    eventually("top says so", || {
        tmux("capture-pane -p").contains("no fairwire is running")
    });
    tmux("send-keys q");
    eventually("top ends", || tmux("list-sessions").is_empty());
}

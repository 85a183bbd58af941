//! `fairwire inspect` on captures, and `app` and `host` in the other commands.

use std::fs;
use std::net::SocketAddr;

use fairwire_packet::build::Frame;
use serde_json::json;

use crate::limits::words;
use crate::sandbox::Sandbox;

const POLICIES: [&str; 4] = [
    "bounded-bundle",
    "direct-hash",
    "packet-handoff",
    "last-flow-bundle",
];
const RULES: &str = "[link]\nrate = '10mbit'
    [[class]]\nname = 'site'\nmatch = [{ host = '*.example.com' }]
    [[class]]\nname = 'hidden'\nmatch = [{ host = 'a.example.com' }]
    [[class]]\nname = 'shell'\nmatch = [{ app = 'SSH' }]";

/// A capture of `hosts` HTTP requests, each in three segments after a SYN, then one ping.
fn requests(hosts: u16) -> Sandbox {
    let server: SocketAddr = ([192, 0, 2, 1], 8080).into();
    let mut frames = Vec::new();
    for host in 0..hosts {
        let client = ([10, 0, (host >> 8) as u8, host as u8], 1234).into();
        let text = format!("GET / HTTP/1.1\r\nHost: H{host:05}.Example.com:8080\r\n\r\n");
        frames.push(Frame::tcp(client, server).segment(u32::MAX, 0, 2).build());
        for (at, piece) in (0..).step_by(20).zip(text.as_bytes().chunks(20)) {
            frames.push(
                Frame::tcp(client, server)
                    .segment(at, 0, 0x10)
                    .payload(piece)
                    .build(),
            );
        }
    }
    frames.push(
        Frame::ip([10, 0, 0, 9].into(), server.ip(), 1)
            .len(60)
            .build(),
    );
    let mut file = words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65_535, 1]);
    for (second, frame) in (0..).zip(frames) {
        file.extend(words(&[
            second / 10,
            0,
            frame.len() as u32,
            frame.len() as u32,
        ]));
        file.extend(frame);
    }
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("in.pcap"), file).unwrap();
    fs::write(sandbox.path("link.toml"), RULES).unwrap();
    sandbox
}

#[test]
fn each_flow_is_a_row() {
    let sandbox = requests(1);
    let http = json!({"src": "10.0.0.0", "dst": "192.0.2.1", "src_port": 1234, "dst_port": 8080,
        "protocol": "tcp", "packets": 4, "bytes": 4 * 54 + 49, "app": "http", "host": "h00000.example.com"});
    let ping = json!({"src": "10.0.0.9", "dst": "192.0.2.1", "src_port": null, "dst_port": null,
        "protocol": "icmp", "packets": 1, "bytes": 60, "app": null, "host": null});
    assert_eq!(sandbox.json("inspect in.pcap"), [http, ping]);
    let text = sandbox.command("inspect in.pcap").output().unwrap().stdout;
    let text = String::from_utf8(text).unwrap();
    let cells: Vec<_> = text.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        cells.join(" "),
        "10.0.0.0:1234 192.0.2.1:8080 tcp http h00000.example.com 4 265"
    );
}

#[test]
fn workers_and_policies_change_no_row() {
    let sandbox = requests(25_000);
    let line = "inspect in.pcap --literal 7.Example --regex H0+1\\. --literal absent";
    let alone = sandbox.json(line);
    assert_eq!(alone.len(), 25_001);
    let matches = [1, 2, 7].map(|flow| alone[flow]["matches"].clone());
    assert_eq!(
        matches,
        [json!(["H0+1\\."]), json!([]), json!(["7.Example"])]
    );
    for policy in POLICIES {
        assert!(
            sandbox.json(&format!("{line} --workers 3 --policy {policy}")) == alone,
            "{policy}"
        );
    }
}

#[test]
fn a_capture_that_is_cut_short_still_gives_its_rows() {
    let sandbox = requests(2);
    let whole = fs::read(sandbox.path("in.pcap")).unwrap();
    fs::write(sandbox.path("in.pcap"), &whole[..whole.len() - 5]).unwrap();
    let output = sandbox.command("inspect in.pcap --json").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 2);
}

#[test]
fn mistakes_are_named() {
    let sandbox = requests(1);
    assert!(
        sandbox
            .failure("inspect absent.pcap")
            .contains("absent.pcap")
    );
    assert!(sandbox.failure("inspect link.toml").contains("link.toml"));
    assert!(
        sandbox
            .failure("inspect in.pcap --regex (a")
            .contains("unclosed group")
    );
}

#[test]
fn which_and_check_know_apps_and_hosts() {
    let sandbox = requests(1);
    for (flags, class) in [
        ("--host A.B.Example.com.", "site"),
        ("--host example.com", "default"),
        ("--app ssh", "shell"),
        ("", "default"),
    ] {
        let rows = sandbox.json(&format!("which link.toml 10.0.0.1 {flags}"));
        assert!(
            rows.len() == 2 && rows.iter().all(|row| row["class"] == class),
            "{flags}"
        );
    }
    let log = sandbox.command("check link.toml").output().unwrap().stderr;
    let log = String::from_utf8(log).unwrap();
    assert!(
        log.contains("a.example.com") && !log.contains("SSH"),
        "{log}"
    );
}

#[test]
fn simulate_moves_named_flows_the_same_way_on_every_run() {
    let sandbox = requests(500);
    let runs = ["one", "two"].map(|name| {
        let rows = sandbox.json(&format!("simulate link.toml in.pcap --write {name}"));
        (rows, fs::read(sandbox.path(name)).unwrap())
    });
    assert!(runs[0] == runs[1]);
    let site = runs[0].0.iter().find(|row| row["class"] == "site").unwrap();
    assert_eq!(site["packets"], 500);
}

#[test]
fn a_full_table_says_how_to_get_every_row() {
    let sandbox = requests(100);
    for (flows, is_short) in [(99, true), (101, false)] {
        let line = format!("inspect in.pcap --max-flows {flows}");
        let output = sandbox.command(&line).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert_eq!(log.contains("raise --max-flows"), is_short, "{log}");
    }
}

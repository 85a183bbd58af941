//! The commands of docs/getting-started.md, in the order that a reader types them.

use std::fs::{self, File};
use std::net::UdpSocket;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use fairwire_port::capture::{LinkHeader, LinkType, Writer};
use fairwire_testbed::{Process, Signal, eventually};

use super::rig::{Rig, numbered};
use crate::sandbox::Sandbox;

const PAGE: &str = include_str!("../../../../../docs/getting-started.md");

/// What the page takes the reader to have already.
const FILES: [(&str, &str); 3] = [
    (
        "shaper.sh",
        "tc qdisc add dev eth0 root handle 1: htb default 1\n\
         tc class add dev eth0 parent 1: classid 1:1 htb rate 10mbit\n",
    ),
    (
        "ShapedDevices.csv",
        "Circuit ID,Circuit Name,Device ID,Device Name,Parent Node,MAC,IPv4,IPv6,\
         Download Min Mbps,Upload Min Mbps,Download Max Mbps,Upload Max Mbps,Comment\n\
         1,Mill,1,Router,Hill,,10.1.0.2,,5,1,50,10,\n",
    ),
    (
        "network.json",
        r#"{"Hill": {"downloadBandwidthMbps": 500, "uploadBandwidthMbps": 100}}"#,
    ),
];

/// The blocks in a language, between installing and the service, which the package's test covers.
fn blocks(language: &str) -> Vec<&'static str> {
    let (_, rest) = PAGE.split_once("## Describe the link").unwrap();
    let (steps, _) = rest.split_once("## Run it as a service").unwrap();
    let fence = format!("```{language}\n");
    let blocks = steps.split(&fence).skip(1);
    blocks.filter_map(|rest| rest.split("```").next()).collect()
}

fn typed(rig: &Rig, sandbox: &Sandbox, line: &str) -> Command {
    let programs = Path::new(env!("CARGO_BIN_EXE_fairwire")).parent().unwrap();
    let line = line.trim_start_matches("sudo ");
    let mut shell = rig.middle.command("sh -c");
    shell
        .arg(format!("PATH=$0:$PATH; exec {line}"))
        .arg(programs);
    shell.current_dir(sandbox.path(""));
    shell
}

fn await_crossing(rig: &Rig) {
    let [left, right] = [(&rig.left, "10.0.0.1:0"), (&rig.right, "10.0.0.2:9")]
        .map(|(end, address)| end.enter(|| UdpSocket::bind(address)).unwrap());
    let patience = Some(Duration::from_millis(50));
    right.set_read_timeout(patience).unwrap();
    eventually("a datagram crosses", || {
        let _ = left.send_to(b"hello", "10.0.0.2:9");
        right.recv(&mut [0; 8]).is_ok()
    });
}

#[test]
fn a_reader_imports_previews_runs_watches_changes_and_survives_a_crash() {
    let Some(rig) = Rig::new("") else { return };
    let sandbox = Sandbox::new();
    for (name, text) in FILES.into_iter().chain([("link.toml", blocks("toml")[0])]) {
        fs::write(sandbox.path(name), text).unwrap();
    }
    let capture = File::create(sandbox.path("traffic.pcap")).unwrap();
    let mut capture = Writer::new(capture, LinkType::Ethernet).unwrap();
    for frame in numbered(5060, 100, 200) {
        (capture.write(0, &LinkHeader::default(), &frame, 200)).unwrap();
    }
    capture.finish().unwrap();

    let (mut daemon, mut printed) = (None, String::new());
    let log = || fs::read_to_string(sandbox.path("log")).unwrap();
    for line in blocks("sh").concat().lines() {
        if line.contains("fairwire run") {
            let mut run = typed(&rig, &sandbox, line);
            run.stderr(File::create(sandbox.path("log")).unwrap());
            daemon = Some(Process(run.spawn().unwrap()));
            eventually("the daemon starts", || log().contains("shaping"));
            await_crossing(&rig);
            continue;
        }
        // It needs a terminal and a reader, which its own tests give it.
        let line = line.replace("fairwire top", "fairwire top --help");
        let output = typed(&rig, &sandbox, &line).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{line}: {log}");
        printed += &String::from_utf8_lossy(&output.stdout);
    }
    assert!(
        printed.contains("guests") && printed.contains("Mill"),
        "{printed}"
    );
    assert!(sandbox.path("preview.svg").exists());
    assert!(log().contains("reloaded"), "{}", log());

    daemon.as_ref().unwrap().signal(Signal::KILL).unwrap();
    await_crossing(&rig);
}

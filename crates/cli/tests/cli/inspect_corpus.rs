//! `fairwire inspect` on public captures, against tshark's names and nDPI's applications.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use fairwire_packet::App;
use fairwire_testbed::{corpus, has_programs};
use serde_json::Value;

use crate::sandbox::Sandbox;

/// A flow's ends, in order, and something that is said of it.
type Fact = ([SocketAddr; 2], String);

fn fact(mut ends: [SocketAddr; 2], value: &str) -> Fact {
    ends.sort();
    (ends, value.to_lowercase())
}

fn captures(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths.filter(|path| {
        path.extension()
            .is_some_and(|end| end == "pcap" || end == "pcapng")
    })
}

fn rows(capture: &Path, flags: &str) -> Vec<Value> {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(capture, sandbox.path("in")).unwrap();
    sandbox.json(&format!("inspect in {flags}"))
}

fn ours(capture: &Path, field: &str) -> HashSet<Fact> {
    let of_row = |row: &Value| {
        let end = |end: &str| {
            let address: IpAddr = row[end].as_str()?.parse().ok()?;
            Some((address, row[format!("{end}_port")].as_u64()? as u16).into())
        };
        Some(fact([end("src")?, end("dst")?], row[field].as_str()?))
    };
    rows(capture, "").iter().filter_map(of_row).collect()
}

/// The innermost flow and the name of each ClientHello, and of each HTTP request over TCP.
fn tshark_names(capture: &Path) -> HashSet<Fact> {
    let fields = "ipv6.src ip.src tcp.srcport udp.srcport ipv6.dst ip.dst tcp.dstport udp.dstport \
        tls.handshake.extensions_server_name dtls.handshake.extensions_server_name http.host";
    let wanted = "tls.handshake.type == 1 || dtls.handshake.type == 1 || (http.request && tcp)";
    let mut tshark = Command::new("tshark");
    tshark
        .args(["-n", "-Tfields", "-Eoccurrence=l", "-Y", wanted, "-r"])
        .arg(capture);
    let output = tshark
        .args(fields.split(' ').map(|field| format!("-e{field}")))
        .output()
        .unwrap();
    assert!(output.status.success(), "{capture:?}");
    let of_line = |line: &str| {
        let cells: Vec<_> = line.split('\t').collect();
        let first = |at: usize| cells[at..].iter().find(|cell| !cell.is_empty());
        let end = |at| {
            SocketAddr::new(
                first(at).unwrap().parse().unwrap(),
                first(at + 2).unwrap().parse().unwrap(),
            )
        };
        Some(fact([end(0), end(4)], first(8)?.split(':').next()?))
    };
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(of_line)
        .collect()
}

#[test]
fn every_server_name_that_tshark_finds_is_found() {
    let Some(folder) = corpus("captures").filter(|_| has_programs(&["tshark"])) else {
        return;
    };
    let mut total = 0;
    for capture in captures(&folder) {
        let theirs = tshark_names(&capture);
        let missed = &theirs - &ours(&capture, "host");
        assert!(missed.is_empty(), "{capture:?}: {missed:?}");
        total += theirs.len();
    }
    assert!(total > 300, "{total}");
}

/// A flow of nDPI's report, unless nDPI only guessed from its port.
fn ndpi_flow(line: &str) -> Option<Fact> {
    let words: Vec<_> = line.split_whitespace().collect();
    let [_, "TCP" | "UDP", src, _, dst, ..] = words[..] else {
        return None;
    };
    let (_, name) = line.split_once("[proto: ")?.1.split_once('/')?;
    let name = match name.split(['.', ']']).next()? {
        "MDNS" | "LLMNR" => "dns",
        name => name,
    };
    let fact = fact([src.parse().unwrap(), dst.parse().unwrap()], name);
    (!line.contains("[Confidence: Match by port]")).then_some(fact)
}

#[test]
fn applications_are_those_that_ndpi_finds_by_content() {
    let Some(folder) = corpus("captures") else {
        return;
    };
    let (mut total, mut wrong) = (0, Vec::new());
    for capture in captures(&folder) {
        let name = capture.file_name().unwrap().display();
        let Ok(report) = fs::read_to_string(folder.join(format!("expected/{name}.out"))) else {
            continue;
        };
        let ours = ours(&capture, "app");
        for theirs in report.lines().filter_map(ndpi_flow) {
            let is_known = App::ALL.iter().any(|app| app.name() == theirs.1);
            total += usize::from(is_known);
            // What we do not know, we must not take for something else.
            let is_named = ours.iter().any(|ours| ours.0 == theirs.0);
            if (is_known || is_named) && !ours.contains(&theirs) {
                wrong.push(theirs);
            }
        }
    }
    assert!(total > 400 && wrong.is_empty(), "of {total}: {wrong:?}");
}

#[test]
fn deep_mode_on_workers_names_flows_the_same() {
    for capture in corpus("captures")
        .iter()
        .flat_map(|folder| captures(folder))
    {
        assert!(
            rows(&capture, "") == rows(&capture, "--deep --workers 2"),
            "{capture:?}"
        );
    }
}

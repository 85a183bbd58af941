//! `fairwire simulate` on public captures, against what Wireshark's tools read in them.

use std::fs;
use std::process::Command;

use fairwire_testbed::{corpus, has_programs};

use crate::sandbox::Sandbox;

/// So fast that nothing is cut or dropped.
const CONFIG: &str = "
    [link]
    rate = '1tbit'
    algorithm = 'fifo'
    queue = 'fifo'
    [[class]]
    name = 'tcp'
    match = [{ protocol = 'tcp' }]
";

/// A sandbox with the configuration and every capture, and the captures' names.
fn prepare() -> Option<(Sandbox, Vec<String>)> {
    let folder = corpus("captures")?;
    has_programs(&["capinfos", "mergecap", "tshark"]).then_some(())?;
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), CONFIG).unwrap();
    let names = fs::read_dir(&folder).unwrap();
    let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<String> = names.filter(|name| name.contains(".pcap")).collect();
    names.sort();
    assert!(!names.is_empty());
    for name in &names {
        fs::copy(folder.join(name), sandbox.path(name)).unwrap();
    }
    Some((sandbox, names))
}

/// The fields of each line that a tool prints.
fn table(sandbox: &Sandbox, line: &str) -> Vec<Vec<String>> {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(sandbox.path("")).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    let fields = |line: &str| line.split('\t').map(String::from).collect();
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(fields).collect()
}

fn nanos(seconds: &str) -> u64 {
    let (whole, fraction) = seconds.split_once('.').unwrap();
    format!("{whole}{fraction:0<9}").parse().unwrap()
}

#[test]
fn every_capture_crosses_whole_in_its_own_link_type_and_on_its_own_clock() {
    let Some((sandbox, names)) = prepare() else {
        return;
    };
    let reports: Vec<_> = (names.iter())
        .map(|name| sandbox.json(&format!("simulate c.toml {name} --write {name}.out")))
        .collect();
    let capinfos = |suffix: &str| {
        let files = names.join(&format!("{suffix} ")) + suffix;
        table(&sandbox, &format!("capinfos -TrS -Ecdaeo {files}"))
    };
    let (inputs, outputs) = (capinfos(""), capinfos(".out"));
    assert_eq!((inputs.len(), outputs.len()), (names.len(), names.len()));
    for ((input, output), report) in inputs.iter().zip(&outputs).zip(&reports) {
        let [name, link, packets, _, first, last, in_order] = &input[..] else {
            panic!("capinfos printed {input:?}");
        };
        let totals = report.last().unwrap();
        assert_eq!(&totals["frames_read"].to_string(), packets, "{name}");
        assert_eq!((&output[2], &*output[6]), (packets, "True"), "{name}");
        if link == "per-packet" {
            assert_eq!(output[1], "ether", "{name}");
        } else {
            assert_eq!(output[1..4], input[1..4], "{name}");
        }
        if in_order == "True" {
            assert_eq!(nanos(&output[4]), nanos(first), "{name}");
            assert!(nanos(&output[5]) - nanos(last) < 1000, "{name}");
        }
    }
}

#[test]
fn captures_joined_into_one_keep_their_packets_and_are_classified_as_tshark_reads_them() {
    let Some((sandbox, names)) = prepare() else {
        return;
    };
    table(&sandbox, &format!("mergecap -a -w all {}", names.join(" ")));
    let rows = sandbox.json("simulate c.toml all --write out");
    let packets = |file: &str| {
        let fields = "-e frame.protocols -e ip.src -e ipv6.dst -e ip.id -e ip.len -e ipv6.plen";
        let plain = "-o ip.defragment:FALSE -o ipv6.defragment:FALSE --disable-protocol tcp";
        let line = format!(
            "tshark -nr {file} {plain} -T fields -E occurrence=f {fields} -e ip.proto -e ipv6.nxt"
        );
        let mut packets = table(&sandbox, &line);
        // Only the outer header counts: a tunnel or an ICMP error may hold another.
        for packet in &mut packets {
            let outer = packet[0]
                .split(':')
                .find(|name| ["ip", "ipv6"].contains(name));
            packet[0] = match outer {
                Some("ip") => packet[6].clone(),
                _ => packet[7].clone(),
            };
        }
        packets.sort();
        packets
    };
    let before = packets("all");
    assert!(before == packets("out"));
    let tcp = rows.iter().find(|row| row["class"] == "tcp").unwrap();
    let wanted = before.iter().filter(|packet| packet[0] == "6").count();
    assert_eq!(tcp["packets"], wanted);
}

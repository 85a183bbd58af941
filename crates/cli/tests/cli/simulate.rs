//! `fairwire simulate` on captures made for each test.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::Path;

use fairwire_packet::build::Frame;
use fairwire_port::capture::{LinkHeader, LinkType, Reader, Writer};
use serde_json::Value;

use crate::sandbox::Sandbox;

const EPOCH: u64 = 1_700_000_000_000_000_123;
const MILLISECOND: u64 = 1_000_000;

const WEIGHTED: &str = "
    [link]
    rate = { down = '10mbit', up = '5mbit' }
    [[class]]
    name = 'site'
    [[class]]
    name = 'a<b&c'
    parent = 'site'
    weight = 3
    match = [{ dst_port = 1 }]
    [[class]]
    name = 'b'
    parent = 'site'
    match = [{ dst_port = 2 }]
";

/// A frame's time since [`EPOCH`], its captured bytes and its length.
type Packet = (u64, Vec<u8>, u32);

fn whole(time: u64, frame: Vec<u8>) -> Packet {
    let len = frame.len() as u32;
    (time, frame, len)
}

fn udp(port: u16) -> Frame {
    Frame::udp(([192, 0, 2, 1], 9).into(), ([192, 0, 2, 2], port).into())
}

fn tcp(port: u16) -> Frame {
    Frame::tcp(([192, 0, 2, 1], 9).into(), ([192, 0, 2, 2], port).into())
}

/// Two seconds in which each class offers 10 Mbit/s, and only the second takes ECN marks.
fn overload() -> Vec<Packet> {
    let frame = |index: u64| udp(1 + index as u16 % 2).ecn(index as u8 % 2).len(1226);
    let packet = |index| whole(index * MILLISECOND / 2, frame(index).build());
    (0..4000).map(packet).collect()
}

fn prepare(config: &str, packets: &[Packet]) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("c.toml"), config).unwrap();
    let file = File::create(sandbox.path("in.pcap")).unwrap();
    let mut writer = Writer::new(file, LinkType::Ethernet).unwrap();
    for (time, frame, len) in packets {
        let header = LinkHeader::default();
        writer.write(EPOCH + time, &header, frame, *len).unwrap();
    }
    writer.finish().unwrap();
    sandbox
}

fn read(path: &Path) -> Vec<Packet> {
    let mut packets = Vec::new();
    let reader = Reader::new(File::open(path).unwrap()).unwrap();
    let _ = (reader.for_each(|record| {
        packets.push((record.time - EPOCH, record.data.to_vec(), record.len));
        ControlFlow::<()>::Continue(())
    }))
    .unwrap();
    packets
}

fn shaped(config: &str, packets: &[Packet], options: &str) -> (Vec<Value>, Vec<Packet>) {
    let sandbox = prepare(config, packets);
    let rows = sandbox.json(&format!(
        "simulate c.toml in.pcap --write out.pcap {options}"
    ));
    (rows, read(&sandbox.path("out.pcap")))
}

fn figure(rows: &[Value], class: &str, field: &str) -> f64 {
    let row = rows.iter().find(|row| row["class"] == class).unwrap();
    row[field].as_f64().unwrap()
}

#[test]
fn the_report_has_each_classs_rate_drops_and_marks_in_either_direction() {
    for (option, link) in [("", 10e6), ("--direction up", 5e6)] {
        let (rows, sent) = shaped(WEIGHTED, &overload(), option);
        let unwritten = prepare(WEIGHTED, &overload());
        assert_eq!(
            rows,
            unwritten.json(&format!("simulate c.toml in.pcap {option}"))
        );
        for (class, share) in [("a<b&c", 0.75), ("b", 0.25), ("site", 1.0)] {
            let rate = figure(&rows, class, "rate_bps");
            assert!(
                (rate / (link * share) - 1.0).abs() < 0.005,
                "{class} {rate}"
            );
        }
        let count = |class, field| figure(&rows, class, field) as usize;
        assert!((figure(&rows, "b", "offered_bps") / 10e6 - 1.0).abs() < 0.002);
        assert_eq!(count("site", "packets"), sent.len());
        assert_eq!(count("a<b&c", "drops"), 4000 - sent.len());
        assert!(sent.len() < 4000);
        let marked = sent.iter().filter(|(_, frame, _)| frame[15] == 3).count();
        assert_eq!((count("b", "marks"), count("b", "drops")), (marked, 0));
        assert!(marked > 0);
    }
}

#[test]
fn truncated_frames_leave_on_the_inputs_clock_at_their_original_length() {
    let frame = udp(1).len(1226).build()[..50].to_vec();
    let packets = vec![(7, frame.clone(), 1226); 10];
    let (rows, sent) = shaped("[link]\nrate = '10mbit'\nqueue = 'fifo'", &packets, "");
    let wanted = (0..10).map(|index| (7 + index * MILLISECOND, frame.clone(), 1226));
    assert_eq!(sent, wanted.collect::<Vec<_>>());
    assert_eq!(figure(&rows, "default", "rate_bps"), 10e6);
    assert_eq!(figure(&rows, "default", "delay_max_ns"), 9e6);
    assert!((figure(&rows, "default", "delay_p50_ns") / 4e6 - 1.0).abs() < 0.004);
}

#[test]
fn a_long_tcp_frame_is_cut_by_the_option_or_its_handshake_or_its_length() {
    let mut syn = tcp(1).payload(&[1, 1, 1, 1, 2, 4, 3, 232]).build();
    (syn[46], syn[47]) = (7 << 4, 0x02);
    let long = |port, len: usize| whole(MILLISECOND, tcp(port).len(54 + len).build());
    let with_trailer = whole(0, [long(1, 1460).1, vec![7; 4]].concat());
    for (packets, option, wanted) in [
        (vec![with_trailer], "--mtu 1500", vec![1464]),
        (vec![long(1, 3000)], "", vec![3000]),
        (vec![long(1, 3000)], "--mtu 1500", vec![1460, 1460, 80]),
        (
            vec![whole(0, syn.clone()), long(1, 2500)],
            "",
            vec![8, 1000, 1000, 500],
        ),
        (
            vec![whole(0, syn.clone()), long(2, 2500)],
            "",
            vec![8, 2500],
        ),
        (vec![long(1, 14_600)], "", vec![1460; 10]),
    ] {
        let (_, sent) = shaped("[link]\nrate = '100mbit'", &packets, option);
        let payloads: Vec<u32> = sent.iter().map(|&(_, _, len)| len - 54).collect();
        assert_eq!(payloads, wanted);
    }

    let (time, frame, len) = long(1, 14_600);
    let truncated = (time, frame[..96].to_vec(), len);
    let (_, sent) = shaped("[link]\nrate = '100mbit'", &[truncated], "");
    let lengths: Vec<_> = sent
        .iter()
        .map(|(_, bytes, len)| (bytes.len(), *len))
        .collect();
    assert_eq!(lengths, [(54, 1514); 10]);
}

#[test]
fn every_run_gives_the_same_result_from_a_file_or_standard_input() {
    // So many flows that some share a queue, as the hash's key decides.
    let packet = |index: u64| whole(index * 50_000, udp(index as u16 % 3000).len(500).build());
    let sandbox = prepare(WEIGHTED, &(0..9000).map(packet).collect::<Vec<_>>());
    let run = |capture: &str| {
        let line = format!("simulate c.toml {capture} --write out.pcap --plot out.svg");
        let input = File::open(sandbox.path("in.pcap")).unwrap();
        let output = sandbox.command(&line).stdin(input).output().unwrap();
        assert!(output.status.success());
        let [pcap, svg] = ["out.pcap", "out.svg"].map(|name| fs::read(sandbox.path(name)).unwrap());
        ((output.stdout, pcap), svg)
    };
    let first = run("in.pcap");
    assert!(first == run("in.pcap"));
    assert!(first.0 == run("-").0);
}

#[test]
fn a_preview_of_rates_that_an_egress_never_uses_says_so() {
    let config = WEIGHTED.replace("[link]", "[link]\negress = 'eth0'");
    let sandbox = prepare(&config, &overload()[..1]);
    for (way, warns) in [("down", true), ("up", false)] {
        let line = format!("simulate c.toml in.pcap --direction {way}");
        let log = String::from_utf8(sandbox.command(&line).output().unwrap().stderr).unwrap();
        assert_eq!(log.contains("add --direction up"), warns, "{log}");
    }
}

#[test]
fn the_plot_names_each_class_as_text() {
    let sandbox = prepare(WEIGHTED, &overload());
    sandbox.json("simulate c.toml in.pcap --plot out.svg");
    let svg = fs::read_to_string(sandbox.path("out.svg")).unwrap();
    assert!(svg.contains("a&lt;b&amp;c") && !svg.contains("a<b"));
    assert!(svg.contains("10 Mbit/s") && svg.trim_end().ends_with("</svg>"));
}

#[test]
fn a_capture_of_no_packets_or_one_is_no_error() {
    for count in [0, 1] {
        let (rows, sent) = shaped(WEIGHTED, &overload()[..count], "--plot out.svg");
        assert_eq!(sent, overload()[..count]);
        assert_eq!(rows.last().unwrap()["frames_read"], count);
    }
}

#[test]
fn no_output_replaces_an_input_or_the_other_output() {
    let sandbox = prepare(WEIGHTED, &overload()[..10]);
    fs::hard_link(sandbox.path("in.pcap"), sandbox.path("twin")).unwrap();
    std::os::unix::fs::symlink("in.pcap", sandbox.path("alias")).unwrap();
    fs::write(sandbox.path("old"), "kept").unwrap();
    for (options, wanted) in [
        ("--write ./in.pcap", "is the capture"),
        ("--write twin", "is the capture"),
        ("--write old --plot alias", "is the capture"),
        ("--plot c.toml", "is the configuration"),
        ("--write old --plot old", "is the output capture"),
        (
            "--write missing/out.pcap",
            "cannot write \"missing/out.pcap\"",
        ),
        ("--write /dev/full", "No space left"),
    ] {
        let message = sandbox.failure(&format!("simulate c.toml in.pcap {options}"));
        assert!(message.contains(wanted), "{options}: {message}");
    }
    let message = sandbox.failure("simulate c.toml c.toml --write old");
    assert!(message.contains("neither a pcap nor"), "{message}");
    assert_eq!(read(&sandbox.path("in.pcap")), overload()[..10]);
    assert_eq!(
        fs::read_to_string(sandbox.path("c.toml")).unwrap(),
        WEIGHTED
    );
    assert_eq!(fs::read_to_string(sandbox.path("old")).unwrap(), "kept");
}

#[test]
fn a_capture_cut_short_fails_after_what_came_before() {
    let sandbox = prepare(WEIGHTED, &overload()[..10]);
    let bytes = fs::read(sandbox.path("in.pcap")).unwrap();
    fs::write(sandbox.path("in.pcap"), &bytes[..bytes.len() - 1]).unwrap();
    let message = sandbox.failure("simulate c.toml in.pcap --write out.pcap");
    let wanted = "\"in.pcap\": packet 10, at byte 11202: the file is cut short";
    assert!(message.contains(wanted), "{message}");
    assert_eq!(read(&sandbox.path("out.pcap")).len(), 9);
}

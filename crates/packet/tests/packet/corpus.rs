//! Real captures, read by the parser and by tshark.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::Command;

use fairwire_packet::{Framing, Parser, Summary};
use fairwire_port::capture::Reader;
use fairwire_testbed::{corpus, has_programs};

fn summaries(capture: &Path) -> Vec<Summary> {
    let (mut parser, mut scratch, mut summaries) =
        (Parser::new(Framing::Ethernet), Vec::new(), Vec::new());
    let read = Reader::new(File::open(capture).unwrap())
        .unwrap()
        .for_each(|record| {
            summaries.push(parser.parse(record.as_ethernet(&mut scratch).0));
            ControlFlow::<()>::Continue(())
        });
    assert!(read.unwrap().is_continue());
    summaries
}

#[test]
fn addresses_ports_and_tags_agree_with_tshark() {
    const FIELDS: [&str; 5] = [
        "vlan.id",
        "ip.dst",
        "ipv6.dst",
        "tcp.dstport",
        "udp.dstport",
    ];
    let Some(folder) = corpus("captures").filter(|_| has_programs(&["tshark"])) else {
        return;
    };
    for name in [
        "zeek-mixed-vlan-mpls",
        "zeek-pppoe-over-qinq",
        "zeek-pppoe",
        "ndpi-dns_fragmented",
    ] {
        let capture = folder.join(format!("{name}.pcap"));
        let mut tshark = Command::new("tshark");
        tshark
            .args(["-n", "-Tfields", "-Eoccurrence=f", "-r"])
            .arg(&capture);
        let output = tshark
            .args(FIELDS.map(|field| format!("-e{field}")))
            .output()
            .unwrap();
        let (lines, summaries) = (
            String::from_utf8(output.stdout).unwrap(),
            summaries(&capture),
        );
        assert_eq!(lines.lines().count(), summaries.len(), "{name}");
        for (line, summary) in lines.lines().zip(summaries) {
            let theirs: Vec<&str> = line.split('\t').collect();
            assert_eq!(summary.vlan(), theirs[0].parse().ok(), "{name}: {line}");
            assert_eq!(
                summary.dst(),
                theirs[1..3].concat().parse().ok(),
                "{name}: {line}"
            );
            // tshark gives a datagram's ports at its last fragment, which has none of its own.
            if let Ok(port) = theirs[3..].concat().parse::<u16>()
                && matches!(summary.protocol(), Some(6 | 17))
            {
                assert_eq!(
                    summary.ports().map(|ports| ports.1),
                    Some(port),
                    "{name}: {line}"
                );
            }
        }
    }
}

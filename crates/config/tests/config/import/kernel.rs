//! The kernel runs a script, and must put each packet in the class that the import does.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use fairwire_config::import::TcOptions;
use fairwire_config::{Direction, units};
use fairwire_packet::{Framing, Label, Summary};
use fairwire_sched::ClassId;
use fairwire_testbed::{Namespace, eventually, has_programs, veth};
use socket2::{Domain, Socket, Type};

use super::try_script;
use crate::{load, udp};

const HTB: &str = r#"set -e
tc qdisc add dev wire root handle 1 htb default 0x1f
tc class add dev wire parent 1: classid 1:1 htb rate 1gbit quantum 1514
tc class add dev wire parent 1:1 classid 1:2 htb rate 1gbit quantum 1514
for id in a b c 1f; do tc class add dev wire parent 1:1 classid :$id htb rate 1gbit quantum 1514; done
tc class add dev wire parent 1:2 classid 1:d htb rate 1gbit quantum 1514
F="tc filter add dev wire protocol ip parent"
$F 1: prio 5 handle 2: u32 divisor 16
$F 1: prio 5 u32 ht 2:3: match ip dport 81 0xffff flowid 1:a
$F 1: prio 5 u32 ht 2: sample u8 1 0x0f divisor 16 match ip dst 10.0.1.2 flowid 1:b
$F 1: prio 5 u32 ht 800:: match ip dst 10.0.0.0/22 hashkey mask 0xff00 at 16 link 2: match ip protocol 17 ff
$F 1: u32 match ip dst 10.0.0.1 flowid 1:a
$F 1: u32 match ip dport 80 0xffff flowid 1:b
$F 1: prio 9 handle ::20 u32 match ip dst 10.0.2.3 flowid 1:a
$F 1: prio 9 handle ::10 u32 match ip dst 10.0.2/24 match ip dport 82 0xfffe flowid 1:c
$F 1: prio 2 u32 match ip dst 10.0.3.0/30 match u16 80 0xfffe at 22 flowid 1:2
$F 1:2 prio 1 u32 match u32 0x0a000301 0xffffffff at 16 flowid 1:d
$F 1: prio 7 u32 match ip dst 10.0.1.1 flowid c
$F 1: prio 8 u32 match ip dport 83 0xffff flowid 1:99
"#;

const PRIO: &str = r#"set -e
tc qdisc add dev wire root handle 1: prio bands 4
tc filter add dev wire parent 1: prio 2 protocol ip flower ip_proto udp dst_port 81-82 dst_ip 10.0.1.0/24 classid 1:4
tc filter add dev wire parent 1: prio 1 handle 0x2/0x6 fw flowid 1:3
"#;

/// For `KIND`, which drops what has no class.
const FAIR: &str = r#"set -e
tc qdisc add dev wire root handle 1: KIND
for id in 1 2 3 a; do tc class add dev wire parent 1: classid 1:$id KIND; done
F="tc filter add dev wire parent 1:"
$F prio 9 matchall classid 1:a
$F prio 3 handle 1 fw classid 1:1
$F prio 3 handle 4 fw classid 1:2
$F prio 2 protocol ip flower dst_ip 10.0.0.0/23 ip_tos 0x10/0xfc classid 1:3
$F prio 5 protocol ip flower ip_proto udp dst_port 83 classid 1:1
"#;

/// The packets that each leaf has sent, by its id.
fn sent(host: &Namespace) -> BTreeMap<String, usize> {
    let report = host.run("tc -s class show dev wire");
    let class = |text: &str| {
        let words: Vec<&str> = text.split_whitespace().collect();
        let packets = words[words.iter().position(|&word| word == "pkt").unwrap() - 1];
        (words[1].to_owned(), packets.parse().unwrap())
    };
    let is_inner = |id: &str| report.contains(&format!("parent {id} "));
    let classes = report.split("class ").skip(1).map(class);
    classes.filter(|(id, _)| !is_inner(id)).collect()
}

/// `default` is the id of the class that the import renames.
fn compare(script: &str, default: &str) {
    if !has_programs(&["tc"]) {
        return;
    }
    let Some(host) = Namespace::new() else { return };
    veth((&host, "wire"), (&host, "far"), "");
    host.run("ip link set wire arp off");
    host.run("ip address add 10.0.255.1/16 dev wire");
    let status = host.command("sh -c").arg(script).status().unwrap();
    assert!(status.success());

    let options = TcOptions {
        rate: units::rate("1gbit").ok(),
        ..TcOptions::default()
    };
    let config = load(&try_script(script, &options).unwrap().text);
    let classifier = &config.policy(Direction::Up).classifier;
    let socket = host.enter(|| Socket::new(Domain::IPV4, Type::DGRAM, None).unwrap());
    let mut expected = sent(&host);
    for case in 0..64 {
        let dst = format!("10.0.{}.{}:{}", case % 4, case / 4 % 4 + 1, case / 16 + 80);
        let (tos, mark) = ([0, 0x10, 0x08][case % 3], case as u32 % 5);
        let frame = udp("10.0.255.1:9", &dst).dscp(tos >> 2).build();
        let summary = Summary::parse(&frame, Framing::Ethernet);
        let leaf = classifier.classify_marked(&summary, Label::default(), mark);
        let class = config.names.get(ClassId(leaf)).replace("default", default);
        *expected.get_mut(&class).unwrap() += 1;

        socket.set_tos_v4(tos.into()).unwrap();
        socket.set_mark(mark).unwrap();
        let address = dst.parse::<SocketAddr>().unwrap();
        socket.send_to(b"", &address.into()).unwrap();
        eventually(&format!("{dst}, TOS {tos}, mark {mark} in {class}"), || {
            sent(&host) == expected
        });
    }
    assert!(expected.values().all(|&it| it > 0), "{expected:?}");
}

#[test]
fn the_kernel_chooses_the_same_classes() {
    compare(HTB, "1:1f");
}

#[test]
#[ignore = "it needs a kernel with these qdiscs and filters: bpf/test runs it"]
fn so_it_does_with_prio_qfq_drr_flower_and_fw() {
    compare(PRIO, "1:2");
    for kind in ["qfq", "drr"] {
        compare(&FAIR.replace("KIND", kind), "1:a");
    }
}

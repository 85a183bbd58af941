//! The kernel runs a script, and must put each packet in the class that the import does.

use std::net::UdpSocket;

use fairwire_config::Direction;
use fairwire_testbed::{Namespace, eventually, has_programs, veth};

use super::script;
use crate::{leaf, load, udp};

const SCRIPT: &str = r#"set -e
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

/// Each class's name, and the packets that it has sent.
fn sent(host: &Namespace) -> Vec<(String, usize)> {
    let report = host.run("tc -s class show dev wire");
    let class = |text: &str| {
        let words: Vec<&str> = text.split_whitespace().collect();
        let packets = words[words.iter().position(|&word| word == "pkt").unwrap() - 1];
        (
            words[0].replace("1:1f", "default"),
            packets.parse().unwrap(),
        )
    };
    let classes = report.split("class htb ").skip(1).map(class);
    classes
        .filter(|(name, _)| name != "1:1" && name != "1:2")
        .collect()
}

#[test]
fn the_kernel_chooses_the_same_classes() {
    if !has_programs(&["tc"]) {
        return;
    }
    let Some(host) = Namespace::new() else { return };
    veth((&host, "wire"), (&host, "far"), "");
    host.run("ip link set wire arp off");
    host.run("ip address add 10.0.255.1/16 dev wire");
    let status = host.command("sh -c").arg(SCRIPT).status().unwrap();
    assert!(status.success());

    let config = load(&script(SCRIPT).text);
    let socket = host.enter(|| UdpSocket::bind("10.0.255.1:9").unwrap());
    let mut expected = sent(&host);
    for case in 0..64 {
        let dst = format!("10.0.{}.{}:{}", case % 4, case / 4 % 4 + 1, case / 16 + 80);
        let class = leaf(&config, Direction::Up, &udp("10.0.255.1:9", &dst));
        expected
            .iter_mut()
            .find(|(name, _)| name == class)
            .unwrap()
            .1 += 1;
        socket.send_to(b"", &dst).unwrap();
        eventually(&format!("{dst} going to {class}"), || {
            sent(&host) == expected
        });
    }
    assert!(
        expected.iter().all(|&(_, packets)| packets > 0),
        "{expected:?}"
    );
}

//! What tc's qdiscs, classes and filters become.

use fairwire_config::Direction::{Down, Up};
use fairwire_config::import::{self, TcOptions};
use fairwire_config::{Source, units};
use fairwire_packet::build::Frame;
use fairwire_sched::{Cells, Overhead, Queue};

use super::{assert_refused, noted, script, try_script};
use crate::{class, leaf, load, udp};

const HTB: &str = "tc qdisc add dev eth0 root handle 1: htb default 30
tc class add dev eth0 parent 1: classid 1:1 htb rate 100mbit
tc class add dev eth0 parent 1:1 classid 1:10 htb rate 10mbit ceil 100mbit quantum 3000
tc class add dev eth0 parent 1:1 classid 1:20 htb rate 20mbit ceil 50mbit quantum 6000
tc class add dev eth0 parent 1:1 classid 1:30 htb rate 1mbit ceil 100mbit prio 2
";
const FILTER: &str = "tc filter add dev eth0 parent 1:";

fn at_rate(rate: &str) -> TcOptions {
    TcOptions {
        rate: Some(units::rate(rate).unwrap()),
        ..TcOptions::default()
    }
}

#[test]
fn an_htb_tree_reads_as_one_would_write_it() {
    let imported = script(&format!(
        "{HTB}tc qdisc add dev eth0 parent 1:10 fq_codel
        tc qdisc add dev eth0 parent 1:20 handle 20: pfifo limit 50
        {FILTER} protocol ip prio 1 u32 match ip protocol 6 0xff match ip dport 22 0xffff flowid 1:10
        {FILTER} protocol ip prio 2 u32 match ip dst 10.1/16 flowid 1:20
        {FILTER} prio 3 handle 0x10 fw classid 1:20"
    ));
    let expected = r#"# Imported from tc.

[link]
egress = "eth0"
rate = "100mbit"
overhead = "none"

[[class]]
name = "1:10"
min = "10mbit"
max = "100mbit"
priority = 0
match = [{ order = 1, address = "0.0.0.0/0", protocol = "tcp", dst_port = 22 }]

[[class]]
name = "1:20"
min = "20mbit"
max = "50mbit"
priority = 0
weight = 2
queue = "fifo"
limit = 50
match = [
    { dst = "10.1.0.0/16" },
    { mark = 16 },
]

[[class]]
name = "default"  # 1:30 in the script
min = "1mbit"
max = "100mbit"
priority = 2
queue = "fifo"
"#;
    assert_eq!(imported.text, expected);
    assert_eq!(imported.notes, []);
    assert_eq!(load(&imported.text).warnings, []);
}

#[test]
fn rates_keep_tcs_meaning_and_bytes_are_pointed_out() {
    for (text, bits) in [
        ("10mbps", 80_000_000),
        ("10MBit", 10_000_000),
        ("1.5gbit", 1_500_000_000),
        ("64000", 64_000),
        ("2Kibit", 2048),
        ("1KiBps", 8192),
        ("2e6", 2_000_000),
    ] {
        let imported = script(&format!(
            "\ntc qdisc add dev eth0 root tbf rate {text} limit 15k"
        ));
        let config = load(&imported.text);
        assert_eq!(
            config.policy(Up).tree.rate.bits_per_second(),
            bits,
            "{text}"
        );
        assert_eq!(
            class(&config, "default", Up).queue,
            Queue::Fifo { limit: 11 }
        );
        assert_eq!(
            noted(&imported, "bytes a second"),
            text.ends_with("ps").then_some(2)
        );
    }
    let imported = script("tc qdisc add dev eth0 root tbf rate 10mbps");
    assert!(imported.notes[0].message.contains("80mbit"));
}

#[test]
fn htb_lends_by_the_quanta_of_leaves() {
    let mut text = "tc qdisc add dev eth0 root handle 1: htb default b r2q 100\n".to_owned();
    for (parent, id, rest) in [
        ("1:", "1:1", "rate 1gbit ceil 2gbit"),
        ("1:1", "1:2", "rate 1mbit ceil 1gbit quantum 99999"),
        ("1:2", "1:a", "rate 8bit ceil 1gbit"),
        ("1:2", "1:b", "rate 2400kbit ceil 1gbit"),
        ("1:2", "1:c", "rate 5mbit"),
        ("1:1", "1:3", "rate 500mbit ceil 1gbit"),
    ] {
        text += &format!("tc class add dev eth0 parent {parent} classid {id} htb {rest}\n");
    }
    let imported = script(&text);
    let config = load(&imported.text);
    let weights = ["1:a", "default", "1:3"].map(|name| class(&config, name, Down).weight.get());
    assert_eq!(weights, [1, 3, 200]);
    assert!(class(&config, "1:2", Down).delegates);
    assert_eq!(class(&config, "1:a", Down).min, None);
    assert_eq!(
        config.policy(Down).tree.rate.bits_per_second(),
        1_000_000_000
    );
    assert_eq!(noted(&imported, "nobody to borrow from"), Some(2));
}

#[test]
fn an_inner_class_delegates_only_for_several_leaves_that_have_rivals() {
    let mut text = "tc qdisc add dev eth0 root handle 1: htb default f\n".to_owned();
    for (parent, id, rest) in [
        ("1:", "1:1", "rate 90mbit"),
        ("1:1", "1:2", "rate 9mbit ceil 90mbit prio 6"),
        ("1:2", "1:a", "rate 1mbit ceil 90mbit prio 1"),
        ("1:1", "1:3", "rate 9mbit ceil 90mbit"),
        ("1:3", "1:b", "rate 1mbit ceil 90mbit prio 0"),
        ("1:3", "1:c", "rate 1mbit ceil 90mbit prio 2"),
        ("1:1", "1:4", "rate 9mbit"),
        ("1:4", "1:5", "rate 2mbit ceil 9mbit"),
        ("1:5", "1:e", "rate 1mbit ceil 9mbit"),
        ("1:5", "1:f", "rate 1mbit ceil 9mbit"),
    ] {
        text += &format!("tc class add dev eth0 parent {parent} classid {id} htb {rest}\n");
    }
    let imported = script(&text);
    let config = load(&imported.text);
    let delegates = ["1:2", "1:3", "1:4", "1:5"].map(|name| class(&config, name, Up).delegates);
    assert_eq!(delegates, [false, true, false, false]);
    let priorities = ["1:2", "1:b", "1:c"].map(|name| class(&config, name, Up).priority);
    assert_eq!(priorities, [1, 0, 2]);
    assert_eq!(imported.notes, []);
}

#[test]
fn bursts_are_kept_below_the_link() {
    let text = HTB.replace("quantum 3000", "burst 15k cburst 3000")
        + "tc qdisc add dev eth0 parent 1:20 tbf rate 40mbit burst 1m limit 1m";
    let config = load(&script(&text).text);
    let bursts = ["1:10", "1:20"].map(|name| {
        let class = class(&config, name, Up);
        (class.min_burst, class.max_burst)
    });
    assert_eq!(bursts, [(15 << 10, 3000), (0, 1 << 20)]);

    let tbf = "tc qdisc add dev eth0 root tbf rate 8mbit burst 32k";
    assert_eq!(noted(&script(tbf), "--rate to keep the burst"), Some(1));
    let config = load(&try_script(tbf, &at_rate("1gbit")).unwrap().text);
    assert_eq!(class(&config, "default", Up).max_burst, 32 << 10);
}

#[test]
fn the_link_is_the_sum_of_the_top_classes_or_the_given_rate() {
    let text = "tc qdisc add dev eth0 root handle 1: htb
        tc class add dev eth0 classid 1:1 htb rate 3mbit
        tc class add dev eth0 parent 1:9 classid 1:2 htb rate 4mbit";
    let imported = script(text);
    assert!(imported.text.contains("rate = \"7mbit\""));
    assert_eq!(noted(&imported, "unshaped"), Some(1));
    assert_eq!(noted(&imported, "no class 1:9"), Some(3));
    let config = load(&try_script(HTB, &at_rate("1gbit")).unwrap().text);
    assert_eq!(config.policy(Up).tree.rate.bits_per_second(), 1_000_000_000);
    assert_eq!(class(&config, "1:1", Up).max, units::rate("100mbit").ok());
}

#[test]
fn qfq_and_drr_keep_their_weights_and_need_a_rate() {
    for (kind, options, algorithm) in [
        ("qfq", ["weight 2 maxpkt 1514", "weight 6"], "qfq+"),
        ("drr", ["quantum 1k", "quantum 3072"], "drr"),
    ] {
        let text = format!(
            "tc qdisc add dev eth0 root handle 1: {kind}
            tc class add dev eth0 parent 1: classid 1:1 {kind} {}
            tc class add dev eth0 parent 1: classid 1:2 {kind} {}
            {FILTER} protocol ip prio 1 flower ip_proto udp dst_port 5000-5009 classid 1:2
            {FILTER} prio 2 matchall classid 1:1",
            options[0], options[1]
        );
        assert_refused(try_script(&text, &TcOptions::default()), 1, "--rate");
        let config = load(&try_script(&text, &at_rate("9mbit")).unwrap().text);
        assert_eq!(config.policy(Up).tree.algorithm.name(), algorithm);
        assert_eq!(class(&config, "1:2", Up).weight.get(), 3);
        let leaves = ["10.0.0.2:5009", "10.0.0.2:5010"]
            .map(|dst| leaf(&config, Up, &udp("10.0.0.1:1", dst)));
        assert_eq!(leaves, ["1:2", "1:1"]);
    }
}

#[test]
fn prio_sorts_by_filters_and_then_by_type_of_service() {
    let imported = script(
        "tc qdisc add dev eth0 root handle 1: tbf rate 20mbit burst 10k latency 50ms
        tc qdisc add dev eth0 parent 1:1 handle 2: prio
        tc qdisc add dev eth0 parent 2:3 tbf rate 1mbit burst 2k limit 3000
        tc filter add dev eth0 parent 2: protocol ip prio 1 u32 match ip dport 25 0xffff flowid 2:3",
    );
    let config = load(&imported.text);
    let band = |dst, tos: u8| leaf(&config, Up, &udp("10.0.0.1:1", dst).dscp(tos >> 2));
    let bands = [0x00, 0x08, 0x10, 0x18, 0xb8].map(|tos| band("10.0.0.2:80", tos));
    assert_eq!(bands, ["default", "2:3", "2:1", "default", "default"]);
    assert_eq!(band("10.0.0.2:25", 0x10), "2:3");
    let priorities = ["2:1", "default", "2:3"].map(|name| class(&config, name, Up).priority);
    assert_eq!(priorities, [0, 1, 2]);
    assert_eq!(class(&config, "2:3", Up).max, units::rate("1mbit").ok());
    assert_eq!(config.policy(Up).tree.rate.bits_per_second(), 20_000_000);
}

#[test]
fn hash_tables_and_raw_offsets_become_addresses_and_ports() {
    let u32 = format!("{FILTER} protocol ip prio 5");
    let imported = script(&format!(
        "{HTB}{u32} handle 2: u32 divisor 256
        {u32} u32 ht 2:7b: match ip dst 0/0 flowid 1:10
        {u32} u32 ht 2: sample u8 9 0xff match u32 0x0a010209 0xffffffff at 16 flowid 1:20
        {u32} u32 ht 2:08: match ip dst 10.1.2.7 flowid 1:20
        {u32} u32 ht 800:: match ip dst 10.1.2.0/255.255.255.0 hashkey mask 0x000000ff at 16 link 2:
        {u32} handle 3: u32 divisor 1
        {u32} u32 match ip protocol 17 0xff link 3: offset at 0 mask 0f00 shift 6
        {u32} u32 ht 3: match udp dst 0x1000 0xf000 flowid 1:10
        {FILTER} protocol ipv6 prio 6 u32 match ip6 src 2001:db8::/33 match ip6 priority 0xb8 0xfc flowid 1:20"
    ));
    let config = load(&imported.text);
    let to = |dst| leaf(&config, Up, &udp("192.0.2.1:9", dst));
    let leaves = [
        "10.1.2.123:1",
        "10.1.2.9:4096",
        "10.1.2.7:1",
        "10.1.3.123:1",
        "10.1.2.7:8191",
    ]
    .map(to);
    assert_eq!(leaves, ["1:10", "1:20", "default", "default", "1:10"]);
    let from = |src, dscp| leaf(&config, Up, &Frame::dscp(udp(src, "[::1]:1"), dscp));
    assert_eq!(from("[2001:db8:7fff::1]:1", 46), "1:20");
    assert_eq!(from("[2001:db8:8000::1]:1", 46), "default");
    assert_eq!(from("[2001:db8::1]:1", 45), "default");
}

#[test]
fn filters_without_a_priority_are_tried_last_first() {
    let imported = script(&format!(
        "{HTB}{FILTER} protocol ip u32 match ip dst 10.0.0.2 flowid 1:10
        {FILTER} protocol ip u32 match ip dport 80 0xffff flowid 1:20"
    ));
    assert_eq!(
        leaf(&load(&imported.text), Up, &udp("10.0.0.1:1", "10.0.0.2:80")),
        "1:20"
    );
    assert_eq!(noted(&imported, "no `prio`"), Some(7));
}

#[test]
fn later_commands_change_and_delete_earlier_ones() {
    let changed = format!(
        "tc qdisc add dev eth0 root handle 1: prio\ntc qdisc del dev eth0 root\n{HTB}
        tc class add dev eth0 parent 1:1 classid 1:40 htb rate 1mbit
        {FILTER} prio 1 handle 1 fw flowid 1:40
        {FILTER} prio 2 handle 2 fw flowid 1:10
        tc filter del dev eth0 parent 1: prio 1
        tc class del dev eth0 classid 1:40
        tc filter replace dev eth0 parent 1: prio 2 handle 2 fw flowid 1:20
        tc class change dev eth0 parent 1: classid 1:1 htb rate 200mbit"
    );
    let direct = HTB.replace("htb rate 100mbit", "htb rate 200mbit")
        + FILTER
        + " prio 2 handle 2 fw flowid 1:20";
    assert_eq!(script(&changed).text, script(&direct).text);
}

#[test]
fn any_line_end_gives_the_same_result() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for end in ["\r", "\r\n"] {
        std::fs::write(&file, format!("# shape\n{HTB}").replace('\n', end)).unwrap();
        let source = Source::read_foreign(file.path()).unwrap();
        let imported = import::tc(&source, &TcOptions::default()).unwrap();
        assert_eq!(imported.text, script(HTB).text);
    }
}

#[test]
fn accounting_is_tcs() {
    let overhead = |text: &str| load(&script(text).text).policy(Up).overhead;
    assert_eq!(overhead(HTB), Overhead::NONE);
    let expected = Overhead {
        bytes: 26,
        min_frame: 64,
        cells: Cells::Atm,
    };
    let stab = HTB.replace(
        "root",
        "root stab mtu 2047 overhead 26 mpu 64 linklayer adsl",
    );
    assert_eq!(overhead(&stab), expected);
}

#[test]
fn each_interface_is_imported_by_itself() {
    let text = format!(
        "{HTB}tc qdisc add dev eth0 handle ffff: ingress
        tc filter add dev eth0 parent ffff: u32 match u32 0 0 action mirred egress redirect dev ifb0
        tc qdisc add dev ifb0 root tbf rate 8mbit"
    );
    assert_refused(try_script(&text, &TcOptions::default()), 8, "--dev ifb0");
    let of = |device: &str| {
        let options = TcOptions {
            device: Some(device.into()),
            ..TcOptions::default()
        };
        try_script(&text, &options).unwrap()
    };
    assert_eq!(of("eth0").text, script(HTB).text);
    assert_eq!(noted(&of("eth0"), "redirection"), Some(7));
    assert!(of("ifb0").text.contains("8mbit") && !of("ifb0").text.contains("egress"));
}

#[test]
fn what_cannot_be_carried_over_is_refused_with_its_line() {
    let u32 = format!("{FILTER} protocol ip u32");
    let class = "tc class add dev eth0 parent 1:1 classid";
    for (line, words) in [
        (
            "tc qdisc add dev eth0 parent 1:10 netem delay 5ms".into(),
            "`netem` can't",
        ),
        (
            "tc qdisc add dev eth0 parent 1:10 fq_codel ce_threshold 1ms".into(),
            "`ce_threshold` can't",
        ),
        (
            "tc qdisc add dev eth0 parent 1:1 sfq".into(),
            "no leaf class 1:1",
        ),
        (
            "tc qdisc add dev eth0 root handle 2: prio".into(),
            "tc refuses",
        ),
        (
            "tc filter add dev eth0 parent ffff: u32 match u32 0 0 police rate 1mbit".into(),
            "policer",
        ),
        (
            "tc actions add action drop index 1".into(),
            "can't be carried",
        ),
        (format!("{class} 1:10 htb rate 1mbit"), "1:10 already"),
        (format!("{class} 1:10000 htb rate 1mbit"), "up to ffff"),
        (format!("{class} 1:40 htb rate 10m"), "not a rate"),
        (format!("{class} 1:40 htb rate 5%"), "--rate"),
        (format!("{class} 1:40 htb rate 8bit"), "below 1kbit"),
        (format!("{class} 1:40 hfsc sc rate 1mbit"), "`hfsc` can't"),
        (
            format!(
                "{class} 1:40 htb rate 1mbit overhead 4; {class} 1:41 htb rate 1mbit overhead 8"
            ),
            "another overhead",
        ),
        (
            format!("{FILTER} basic match 'meta(priority eq 6)' classid 1:10"),
            "`basic` can't",
        ),
        (
            format!("{FILTER} protocol ip flower ip_ttl 1 classid 1:10"),
            "`ip_ttl` can't",
        ),
        (
            format!("{FILTER} protocol mpls_uc matchall classid 1:10"),
            "mpls_uc",
        ),
        (
            format!("{u32} match u16 0 0xffc0 at 2 flowid 1:10"),
            "can't be carried",
        ),
        (
            format!("{u32} match u8 0x10 0xff at 33 flowid 1:10"),
            "can't be carried",
        ),
        (
            format!("{u32} match ip dport 1 0x1 flowid 1:10"),
            "leading bits",
        ),
        (
            format!("{u32} match ip tos 3 3 flowid 1:10"),
            "can't be carried",
        ),
        (
            format!("{u32} match ip dst 10.0.0.300 flowid 1:10"),
            "not an IP address",
        ),
        (
            format!("{u32} match u32 0 0 police rate 1mbit burst 9k flowid 1:10"),
            "`police` can't",
        ),
        (format!("{u32} match u32 0 0 link 800:"), "circle"),
        (
            format!("{u32} match u32 0 0 flowid 1:1; {FILTER}1 matchall flowid 1:1"),
            "circle",
        ),
    ] {
        let line: String = line;
        assert_refused(
            try_script(&format!("{HTB}{line}"), &TcOptions::default()),
            6,
            words,
        );
    }
}

#[test]
fn subscribers_need_no_numbers_behind_a_few_filters_that_do() {
    let imported = script(&format!(
        "{HTB}{FILTER} prio 1 protocol ip u32 match ip dport 53 0xffff flowid 1:10
        for a in $(seq 1 20); do for b in $(seq 1 250); do
            id=$(printf %x $((a * 256 + b)))
            tc class add dev eth0 parent 1:1 classid 1:$id htb rate 10kbit ceil 5mbit
            {FILTER} prio $((a + 1)) protocol ip u32 match ip dst 10.0.$a.$b flowid 1:$id
        done; done"
    ));
    assert_eq!(imported.text.matches("order").count(), 1);
    assert_eq!(
        leaf(
            &load(&imported.text),
            Up,
            &udp("192.0.2.1:1", "10.0.20.250:1")
        ),
        "1:14fa"
    );
}

//! What a file compiles to.

use std::time::Duration;

use fairwire_config::Direction::{Down, Up};
use fairwire_config::{Io, Link, Wait};
use fairwire_sched::{Queue, Rate};

use crate::{LINK, class, leaf, load, refusal, udp, with};

#[test]
fn a_link_alone_is_complete() {
    let config = with("");
    assert_eq!(config.link, Link::default());
    assert!(config.names.iter().eq(["default", "(control)"]));
    assert_eq!(class(&config, "default", Up).queue, Queue::FlowCodel);
    assert!(class(&config, "(control)", Up).express);
    assert_eq!(config.policy(Up).tree.algorithm.name(), "qfq+");
    assert_eq!(
        leaf(&config, Down, &udp("1.1.1.1:1", "2.2.2.2:2")),
        "default"
    );
}

#[test]
fn the_links_keys_are_read() {
    let config = with(
        "between = ['wan0', 'lan0']\nio = 'AF_XDP'\nlatency = '1.5 ms'\nwait = 'busy'\nthreads = 3\ncpus = '2-4, 8'\ninspectors = 2\neal = '--no-huge -m 64'",
    );
    let expected = Link {
        egress: None,
        between: Some(["wan0", "lan0"].map(|name| name.parse().unwrap())),
        eal: vec!["--no-huge".into(), "-m".into(), "64".into()],
        io: Io::AfXdp,
        latency: Some(Duration::from_micros(1500)),
        wait: Wait::Busy,
        threads: Some(3),
        cpus: Some(vec![2, 3, 4, 8]),
        inspectors: Some(2),
    };
    assert_eq!(config.link, expected);
    assert!(config.policy(Down).tree.catch_up.0 > 1_500_000 + 2_000_000);
}

#[test]
fn classes_are_laid_out_depth_first_with_the_built_in_ones() {
    let config = with(
        "[[class]]\nname = 'calls'\nparent = 'office'\nmatch = { dscp = 'ef' }\n\
         [[class]]\nname = 'tower'\n\
         [[class]]\nname = 'office'\nweight = 3\npriority = 1\nmax = { up = '5mbit' }\nmatch = { address = '10.1.0.0/16' }\n\
         [[class]]\nname = 'home'\nparent = 'tower'\nmatch = { address = ['10.1.0.9', '2001:db8::/56'] }\n",
    );
    let names = [
        "tower",
        "home",
        "office",
        "calls",
        "office/default",
        "default",
        "(control)",
    ];
    assert!(config.names.iter().eq(names));
    assert!(
        config
            .policy(Up)
            .leaves()
            .map(|id| id.0)
            .eq([1, 3, 4, 5, 6])
    );
    let (office, own) = (
        class(&config, "office", Up),
        class(&config, "office/default", Up),
    );
    assert_eq!(
        (office.weight.get(), office.priority, own.weight.get()),
        (3, 1, 1)
    );
    assert_eq!(office.max.map(Rate::bits_per_second), Some(5_000_000));
    assert_eq!(class(&config, "office", Down).max, None);

    let to = |address| udp("192.0.2.1:1", address);
    assert_eq!(leaf(&config, Down, &to("10.1.0.1:1").dscp(46)), "calls");
    assert_eq!(leaf(&config, Down, &to("10.1.0.1:1")), "office/default");
    assert_eq!(leaf(&config, Down, &to("10.1.0.9:1").dscp(46)), "home");
    assert_eq!(
        leaf(&config, Up, &udp("[2001:db8::5]:1", "[3fff::1]:1")),
        "home"
    );
    assert_eq!(leaf(&config, Down, &to("10.2.0.1:1").dscp(46)), "default");
}

#[test]
fn a_parent_may_differ_in_letter_case_unless_that_is_ambiguous() {
    let classes =
        "[[class]]\nname = 'Z\u{fc}rich'\n[[class]]\nname = 'a'\nparent = 'Z\u{dc}RICH'\n";
    let config = with(classes);
    assert_eq!(
        class(&config, "a", Up).parent,
        config.names.find("Z\u{fc}rich")
    );
    let both = format!("{LINK}{classes}[[class]]\nname = 'z\u{fc}rich'");
    assert!(refusal(&both).message.contains("did you mean"));
}

#[test]
fn order_in_the_file_breaks_ties_though_ids_run_otherwise() {
    let config = with(
        "[[class]]\nname = 'group'\n\
         [[class]]\nname = 'first'\nmatch = { port = 53 }\n\
         [[class]]\nname = 'second'\nparent = 'group'\nmatch = { protocol = 'udp' }\n",
    );
    assert_eq!(
        leaf(&config, Down, &udp("1.1.1.1:53", "2.2.2.2:2")),
        "first"
    );
}

#[test]
fn between_two_subscribers_the_direction_decides() {
    let config = with(
        "[[class]]\nname = 'a'\nmatch.address = '10.0.0.1'\n[[class]]\nname = 'b'\nmatch.address = '10.0.0.2'",
    );
    let frame = udp("10.0.0.1:1", "10.0.0.2:1");
    assert_eq!(
        [leaf(&config, Down, &frame), leaf(&config, Up, &frame)],
        ["b", "a"]
    );
}

#[test]
fn lists_in_a_rule_combine() {
    let config = with(
        "[[class]]\nname = 'a'\nmatch = { src_port = [1, 2], dst_port = [3, '5-6', 0x8], vlan = ['*.7', 9] }",
    );
    for (src, dst) in (0..4).flat_map(|src| (0..10).map(move |dst| (src, dst))) {
        let frame = udp(&format!("1.1.1.1:{src}"), &format!("2.2.2.2:{dst}"));
        let listed = [1, 2].contains(&src) && [3, 5, 6, 8].contains(&dst);
        assert_eq!(leaf(&config, Up, &frame.clone().vlan(9)) == "a", listed);
        assert_eq!(
            leaf(&config, Up, &frame.clone().vlan(1).vlan(7)) == "a",
            listed
        );
        assert_eq!(leaf(&config, Up, &frame.vlan(7)), "default");
    }
}

#[test]
fn default_may_be_declared_anywhere_and_have_children() {
    let config = with(
        "[[class]]\nname = 'rest'\n[[class]]\nname = 'Default'\nparent = 'rest'\n\
         [[class]]\nname = 'dns'\nparent = 'default'\nmatch = { port = 53 }\n",
    );
    assert_eq!(config.warnings, []);
    assert_eq!(leaf(&config, Down, &udp("1.1.1.1:53", "2.2.2.2:2")), "dns");
    assert_eq!(
        leaf(&config, Down, &udp("1.1.1.1:1", "2.2.2.2:2")),
        "default/default"
    );
}

#[test]
fn queues_are_inherited_and_fifos_are_bounded() {
    let config = load(
        "[link]\nrate = '10gbit'\nqueue = 'fifo'\n\
         [[class]]\nname = 'slow'\nmax = '1mbit'\n[[class]]\nname = 'below'\nparent = 'slow'\n\
         [[class]]\nname = 'short'\nlimit = 50\n[[class]]\nname = 'flows'\nqueue = 'fq_codel'\n",
    );
    let queues =
        ["default", "below", "short", "flows"].map(|name| class(&config, name, Down).queue);
    let fifo = |limit| Queue::Fifo { limit };
    assert_eq!(
        queues,
        [fifo(41_666), fifo(1000), fifo(50), Queue::FlowCodel]
    );
}

#[test]
fn the_pool_and_the_control_cap_follow_the_link() {
    for (rate, pool, cap) in [
        ("64kbit", 32 << 20, 3_200),
        ("2mbit", 32 << 20, 64_000),
        ("10gbit", 312_500_000, 100_000_000),
        ("100tbit", 1 << 30, 100_000_000),
    ] {
        let config = load(&format!("link.rate = '{rate}'"));
        let policy = config.policy(Down);
        assert_eq!(
            (
                policy.tree.limits.bytes,
                policy.control.rate.bits_per_second()
            ),
            (pool, cap)
        );
    }
}

#[test]
fn overheads_charge_as_their_links_do() {
    // An ARP frame before padding, and a packet of 1,500 bytes.
    for (overhead, charges) in [
        ("'ethernet'", [84, 1538]),
        ("'none'", [42, 1514]),
        ("'pppoe'", [84, 1546]),
        ("'DOCSIS'", [64, 1518]),
        ("'ptm'", [70, 1546]),
        ("'atm'", [106, 33 * 53]),
        ("'pppoa-vcmux'", [53, 32 * 53]),
        ("-14", [28, 1500]),
        ("{ bytes = 10, min_frame = 64 }", [64, 1524]),
        ("{ preset = 'ethernet', bytes = 4 }", [84, 1542]),
    ] {
        let charged = with(&format!("overhead = {overhead}")).policy(Up).overhead;
        assert_eq!(
            [42, 1514].map(|len| charged.charge(len)),
            charges,
            "{overhead}"
        );
    }
}

#[test]
fn rules_with_an_order_go_first_whatever_their_prefixes() {
    let config = with(
        "[[class]]
        name = 'host'
        match = [{ dst = '10.0.0.1' }, { dst_port = 22, order = 7 }, { dst_port = 53, order = 2 }]
        [[class]]
        name = 'net'
        match = [{ src = '192.0.2.0/24', port = [22, 53, 80], order = 5 }]",
    );
    for direction in [Down, Up] {
        let leaf = |dst| leaf(&config, direction, &udp("192.0.2.1:9", dst));
        let ports = ["10.0.0.1:22", "10.0.0.1:53", "10.0.0.1:80", "10.0.0.1:81"];
        assert_eq!(ports.map(leaf), ["net", "host", "net", "host"]);
    }
    let numbers: Vec<u32> = config.rules.iter().map(|site| site.number).collect();
    assert_eq!(numbers, [3, 1, 1, 1, 2, 1]);
}

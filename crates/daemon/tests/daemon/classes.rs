//! Traffic that other shapers put in the wrong class.

use std::fmt::Write;
use std::net::Ipv4Addr;

use crate::link::*;

const SUBSCRIBER: &str = "
    [link]
    rate = '1gbit'
    [[class]]
    name = 'home'
    max = '20mbit'
    match = [{ address = '10.1.2.3' }, { address = '2001:db8:1::/48' }]
    [[class]]
    name = 'guests'
    match = [{ vlan = 30 }]
";

fn class_of(frame: &[u8]) -> String {
    let mut link = Link::new(SUBSCRIBER);
    link.offer(0, frame);
    let sent = &link.sent()[0];
    assert_eq!(sent.bytes, frame);
    let class = sent.class;
    link.config.names.get(class).to_owned()
}

#[test]
fn a_subscribers_ipv4_and_ipv6_share_one_limit() {
    let mut link = Link::new(SUBSCRIBER);
    let frames = ["10.1.2.3:80", "[2001:db8:1::9]:80"].map(|to| udp_to(to).len(1514).build());
    link.flood(&frames, 18e6, 0..2 * SECOND);
    assert_near(link.rate("home", 0..2 * SECOND), 20e6, 0.001);
    assert_eq!(link.counters("default").packets, 0);
}

#[test]
fn ip_in_pppoe_in_two_vlan_tags_is_matched_by_address() {
    let wrapped = |to| udp_to(to).vlan(100).vlan(7).pppoe().build();
    assert_eq!(class_of(&wrapped("10.1.2.3:80")), "home");
    assert_eq!(class_of(&wrapped("[2001:db8:1::9]:80")), "home");
    assert_eq!(class_of(&wrapped("10.1.2.4:80")), "default");
}

#[test]
fn ip_under_mpls_labels_and_a_vlan_alone_are_matched() {
    let labelled = |to| udp_to(to).mpls(16).mpls(1000).build();
    assert_eq!(class_of(&labelled("10.1.2.3:80")), "home");
    assert_eq!(class_of(&labelled("[2001:db8:1::9]:80")), "home");
    let tagged = |id| udp_to("10.9.9.9:80").vlan(id).build();
    assert_eq!(class_of(&tagged(30)), "guests");
    assert_eq!(class_of(&tagged(31)), "default");
}

#[test]
fn each_of_100_000_classes_forwards_its_own_traffic() {
    let address = |index: u32| Ipv4Addr::from_bits(0x0a00_0000 + index * 3);
    let mut text = String::from("[link]\nrate = '10gbit'\n");
    for index in 0..100_000 {
        let rule = format!("match = [{{ address = '{}' }}]", address(index));
        writeln!(text, "[[class]]\nname = 's{index}'\nmax = '50mbit'\n{rule}").unwrap();
    }
    let mut link = Link::new(&text);
    for index in 0..100_000 {
        let frame = udp_to(&format!("{}:80", address(index))).build();
        link.offer(u64::from(index) * 100, &frame);
    }
    let sent = link.sent().iter();
    let sent: Vec<_> = sent.map(|sent| (sent.arrival / 100, sent.class)).collect();
    assert_eq!(sent.len(), 100_000);
    for (index, class) in sent {
        assert_eq!(link.config.names.get(class), format!("s{index}"));
    }
}

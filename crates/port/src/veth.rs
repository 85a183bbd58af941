//! Wiring up a veth pair, in the calling thread's network namespace.

use std::io;
use std::net::Ipv4Addr;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};

use crate::netlink::request;

const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;

/// Makes a pair: `name`, with `index`, here, and `peer` in the namespace of thread `peer_thread`.
pub fn add(name: &str, index: u32, peer: &str, peer_thread: u32) -> io::Result<()> {
    let mut peer = named(peer);
    peer.attributes.push(LinkAttribute::NetNsPid(peer_thread));
    let mut link = named(name);
    link.header.index = index;
    link.attributes.push(LinkAttribute::LinkInfo(vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
    ]));
    request(RouteNetlinkMessage::NewLink(link), CREATE).map(drop)
}

/// Brings one end up.
pub fn set_up(name: &str) -> io::Result<()> {
    let mut link = named(name);
    (link.header.flags, link.header.change_mask) = (LinkFlags::Up, LinkFlags::Up);
    request(RouteNetlinkMessage::SetLink(link), 0).map(drop)
}

/// Gives the end with `index` an address in a network of `prefix` bits.
pub fn add_address(index: u32, address: Ipv4Addr, prefix: u8) -> io::Result<()> {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = prefix;
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(address.into())];
    request(RouteNetlinkMessage::NewAddress(message), CREATE).map(drop)
}

fn named(name: &str) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.attributes.push(LinkAttribute::IfName(name.to_owned()));
    link
}

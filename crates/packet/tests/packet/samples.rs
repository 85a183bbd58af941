//! Frames that the builder does not make, and checks that share no code with the crate.

use std::net::SocketAddr;

use fairwire_packet::build::Frame;
use fairwire_packet::{Framing, Summary};

pub fn socket(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

pub fn udp4() -> Frame {
    Frame::udp(socket("192.0.2.1:1000"), socket("198.51.100.2:53"))
}

pub fn udp6() -> Frame {
    Frame::udp(socket("[2001:db8::1]:1000"), socket("[2001:db8:1::2]:53"))
}

pub fn parse(frame: &[u8]) -> Summary {
    Summary::parse(frame, Framing::Ethernet)
}

/// The frame under each encapsulation.
pub fn wrapped(frame: Frame) -> [Frame; 7] {
    [
        frame.clone().vlan(5),
        frame.clone().vlan(5).vlan(6),
        frame.clone().mpls(100),
        frame.clone().vlan(5).mpls(100).mpls(200).mpls(300),
        frame.clone().vlan(5).vlan(6).pppoe(),
        frame.clone().pppoe().mpls(100),
        frame,
    ]
}

pub fn ethernet(kind: u16, payload: &[u8]) -> Vec<u8> {
    [
        &[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1],
        &kind.to_be_bytes()[..],
        payload,
    ]
    .concat()
}

/// Puts an extension header first in an untagged IPv6 frame. `rest` follows its next-header byte.
pub fn extend(frame: &mut Vec<u8>, kind: u8, rest: &[u8]) {
    let next = std::mem::replace(&mut frame[20], kind);
    frame.splice(54..54, [&[next], rest].concat());
}

/// Makes an untagged frame a fragment. After the first, other bytes stand where the ports were.
pub fn fragment(frame: &Frame, id: u16, offset: u16, more: bool) -> Vec<u8> {
    let mut frame = frame.build();
    let ([high, low], is_ipv4) = (id.to_be_bytes(), frame[14] == 0x45);
    if offset > 0 {
        frame[if is_ipv4 { 34 } else { 54 }..].fill(offset as u8);
    }
    if is_ipv4 {
        let [first, second] = (offset | u16::from(more) << 13).to_be_bytes();
        frame[18..22].copy_from_slice(&[high, low, first, second]);
    } else {
        let [first, second] = (offset << 3 | u16::from(more)).to_be_bytes();
        extend(&mut frame, 44, &[0, first, second, 0, 0, high, low]);
    }
    frame
}

pub fn field(frame: &[u8], at: usize) -> usize {
    usize::from(frame[at]) << 8 | usize::from(frame[at + 1])
}

/// RFC 1071, word by word.
pub fn sums_right(bytes: &[u8]) -> bool {
    let word = |pair: &[u8]| u64::from(pair[0]) << 8 | u64::from(*pair.get(1).unwrap_or(&0));
    bytes.chunks(2).map(word).sum::<u64>() % 0xffff == 0
}

/// Checks the lengths and checksums of a TCP or UDP frame.
pub fn assert_well_formed(frame: &[u8]) {
    let summary = parse(frame);
    let (network, transport) = (
        summary.network_offset().unwrap(),
        summary.transport_offset().unwrap(),
    );
    let addresses = if frame[network] >> 4 == 4 {
        assert!(sums_right(&frame[network..transport]), "IPv4 checksum");
        assert_eq!(field(frame, network + 2), frame.len() - network);
        &frame[network + 12..network + 20]
    } else {
        assert_eq!(field(frame, network + 4), frame.len() - network - 40);
        &frame[network + 8..network + 40]
    };
    let (protocol, len) = (summary.protocol().unwrap(), frame.len() - transport);
    let covered = [
        addresses,
        &[0, protocol],
        &(len as u32).to_be_bytes(),
        &frame[transport..],
    ];
    assert!(sums_right(&covered.concat()), "transport checksum");
    if protocol == 17 {
        assert_eq!(field(frame, transport + 4), len);
    }
}

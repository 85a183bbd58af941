//! What happens to frames on real interfaces.

use std::net::SocketAddr;

use fairwire_buffer::{Checksum, Offload, Segmentation};
use fairwire_packet::build::Frame;
use fairwire_packet::{Framing, Segments, Summary};
use fairwire_port::{Losses, PacketPort, Port};
use fairwire_testbed::{Namespace, eventually, veth};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::cables::{BOTH, Backend, Cables, PACKET, bytes, receive, send_all, send_bytes};

fn ends(flow: u16) -> (SocketAddr, SocketAddr) {
    (([10, 0, 0, 1], flow).into(), ([10, 0, 0, 2], 9).into())
}

pub fn datagram(flow: u16, len: usize) -> Vec<u8> {
    Frame::udp(ends(flow).0, ends(flow).1).len(len).build()
}

pub fn is_ready(port: &dyn Port) -> bool {
    let mut fds = [PollFd::from_borrowed_fd(
        port.wake_fd(0).unwrap(),
        PollFlags::IN,
    )];
    poll(&mut fds, Some(&Timespec::default())).unwrap() > 0
}

#[test]
fn every_length_crosses_in_order() {
    let Some(cables) = Cables::new("mtu 9000") else {
        return;
    };
    let peers = cables.peers();
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        let mut random = fastrand::Rng::with_seed(1);
        let lengths: Vec<_> = (14..2_200)
            .chain((2_200..=9_014).rev().step_by(7))
            .collect();
        for lengths in lengths.chunks(50) {
            let frame = |&len| {
                let mut frame = vec![0; len];
                random.fill(&mut frame);
                frame[12..14].copy_from_slice(&[0x88, 0xb5]);
                frame
            };
            let sent: Vec<_> = lengths.iter().map(frame).collect();
            send_bytes(&peers[0], &mut cache, &sent);
            let frames = receive(&*ports[0], &mut cache, sent.len());
            send_all(&*ports[1], &mut cache, frames);
            let arrived = bytes(&receive(&peers[1], &mut cache, sent.len()));
            assert!(arrived == sent, "{backend:?}, {lengths:?}");
        }
        assert_eq!(ports.map(|port| port.losses()), [Losses::default(); 2]);
    }
}

#[test]
fn every_receive_queue_is_served() {
    let Some(cables) = Cables::new("numrxqueues 4 numtxqueues 4") else {
        return;
    };
    let peers = cables.peers();
    for backend in [PACKET, Backend::Packet { queues: 3 }, Backend::Xdp] {
        let (ports, mut cache) = cables.open(backend);
        let mut sent: Vec<_> = (0..200).map(|flow| datagram(flow, 100)).collect();
        send_bytes(&peers[0], &mut cache, &sent);
        let port = &*ports[0];
        eventually("every queue has frames", || {
            (0..port.queues()).all(|queue| !port.arm(queue))
        });
        let mut arrived = bytes(&receive(port, &mut cache, sent.len()));
        arrived.sort();
        sent.sort();
        assert!(arrived == sent, "{backend:?}");
        assert!(backend != Backend::Xdp || port.queues() == 4);
    }
}

/// A tagged TCP frame whose checksum is left to the card, and the same with it finished.
pub fn partial(len: usize) -> (Vec<u8>, Checksum, Vec<u8>) {
    let whole = Frame::tcp(ends(1).0, ends(1).1).vlan(7).len(len).build();
    let summary = Summary::parse(&whole, Framing::Ethernet);
    let segments = Segments::new(&whole, &summary, 1_000).unwrap();
    let mut partial = whole.clone();
    segments.write_piece(
        &whole,
        0,
        u32::MAX,
        fairwire_packet::Checksum::Partial,
        &mut partial,
    );
    (
        partial,
        Checksum {
            start: segments.transport_offset() as u16,
            offset: 16,
        },
        whole,
    )
}

#[test]
fn a_merged_frame_keeps_its_tag_and_its_offloads() {
    let Some(cables) = Cables::new("gso_max_size 524280") else {
        return;
    };
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(PACKET));
    for len in [1_900, 3_000, 65_000] {
        let (sent, checksum, _) = partial(len);
        let offload = Offload {
            checksum: Some(checksum),
            segmentation: Some(Segmentation::Tcp4),
            segment_size: 1_000,
            ecn: false,
        };
        let mut frame = cache.copy(&sent).unwrap();
        frame.set_offload(offload);
        send_all(&peers[0], &mut cache, vec![frame]);
        let frames = receive(&*ports[0], &mut cache, 1);
        send_all(&*ports[1], &mut cache, frames);
        let arrived = receive(&peers[1], &mut cache, 1);
        assert_eq!(arrived[0].offload(), offload);
        assert!(arrived[0][..] == sent);
    }
}

#[test]
fn af_xdp_finishes_a_partial_checksum() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(Backend::Xdp));
    let (sent, checksum, whole) = partial(501);
    assert_ne!(sent, whole);
    let mut frame = cache.copy(&sent).unwrap();
    frame.set_offload(Offload {
        checksum: Some(checksum),
        ..Offload::default()
    });
    send_all(&peers[0], &mut cache, vec![frame]);
    assert_eq!(bytes(&receive(&*ports[0], &mut cache, 1)), [whole]);
}

#[test]
fn a_tag_that_the_peer_left_to_its_card_is_put_back() {
    let Some(cables) = Cables::new("mtu 9000") else {
        return;
    };
    // A bridge takes the tag out of the frame, as a VLAN device does.
    veth(
        (&cables.outside, "source"),
        (&cables.outside, "member"),
        "mtu 9000",
    );
    cables
        .outside
        .run("ip link add br0 type bridge mcast_snooping 0");
    for line in ["member master br0", "peer0 master br0", "br0 up"] {
        cables.outside.run(&format!("ip link set {line}"));
    }
    let source = cables.outside.enter(|| PacketPort::open("source")).unwrap();
    let tagged = |len| {
        Frame::udp(ends(1).0, ends(1).1)
            .vlan(0x123)
            .len(len)
            .build()
    };
    let sent = [tagged(64), datagram(1, 64), tagged(1_518), tagged(9_018)];
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        send_bytes(&source, &mut cache, &sent);
        assert!(
            bytes(&receive(&*ports[0], &mut cache, sent.len())) == sent,
            "{backend:?}"
        );
    }
}

#[test]
fn af_xdp_forwards_while_a_backlog_holds_every_spare_chunk() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(Backend::Xdp));
    let _backlog: Vec<_> = std::iter::from_fn(|| cache.alloc_chunk()).collect();
    for round in 0..100 {
        let sent: Vec<_> = (0..100).map(|flow| datagram(flow, 60 + round)).collect();
        send_bytes(&peers[0], &mut cache, &sent);
        let frames = receive(&*ports[0], &mut cache, sent.len());
        send_all(&*ports[1], &mut cache, frames);
        assert!(bytes(&receive(&peers[1], &mut cache, sent.len())) == sent);
    }
}

#[test]
fn af_xdp_runs_on_a_driver_without_xdp() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    for (port, lower) in [("port0", "lower0"), ("port1", "lower1")] {
        cables.inside.run(&format!("ip link set {port} down"));
        cables
            .inside
            .run(&format!("ip link set {port} name {lower} up"));
        cables.inside.run(&format!(
            "ip link add {port} link {lower} up type macvlan mode passthru"
        ));
    }
    eventually("the links are up", || {
        let count = |namespace: &Namespace| namespace.run("ip link").matches("state UP").count();
        count(&cables.inside) + count(&cables.outside) == 6
    });
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(Backend::Xdp));
    assert!(
        cables
            .inside
            .run("ip link show port0")
            .contains("xdpgeneric")
    );
    let sent: Vec<_> = (0..100).map(|flow| datagram(flow, 1_514)).collect();
    send_bytes(&peers[0], &mut cache, &sent);
    let frames = receive(&*ports[0], &mut cache, sent.len());
    send_all(&*ports[1], &mut cache, frames);
    assert!(bytes(&receive(&peers[1], &mut cache, sent.len())) == sent);
}

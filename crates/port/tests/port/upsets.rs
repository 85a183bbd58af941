//! Full queues, bad frames and links that are down, on real interfaces.

use fairwire_buffer::{Offload, Segmentation};
use fairwire_port::Losses;
use fairwire_testbed::{eventually, has_programs};

use crate::cables::{BOTH, Backend, Cables, PACKET, bytes, receive, send_all, send_bytes};
use crate::frames::{datagram, is_ready, partial};

#[test]
fn a_slow_interface_refuses_frames_and_loses_none() {
    // The queue below is once longer than the socket's buffer, and once shorter.
    for limit in ["10m", "20k"] {
        let Some(cables) = Cables::new("").filter(|_| has_programs(&["tc"])) else {
            return;
        };
        cables.inside.run(&format!(
            "tc qdisc add dev port0 root tbf rate 50mbit burst 10k limit {limit}"
        ));
        let (peers, (ports, mut cache)) = (cables.peers(), cables.open(PACKET));
        let sent: Vec<_> = (0..1_000).map(|flow| datagram(flow, 1_500)).collect();
        let mut frames: Vec<_> = sent
            .iter()
            .map(|bytes| cache.copy(bytes).unwrap())
            .collect();
        let taken = ports[0].send(0, &mut cache, &mut frames).unwrap();
        assert!(taken < sent.len() && taken + frames.len() == sent.len());
        send_all(&*ports[0], &mut cache, frames);
        assert!(bytes(&receive(&peers[0], &mut cache, sent.len())) == sent);
        assert_eq!(ports[0].losses(), Losses::default());
    }
}

#[test]
fn a_frame_that_can_never_leave_holds_up_no_other() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    cables.outside.run("ip link set peer0 mtu 1000");
    let peers = cables.peers();
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        // Too short for Ethernet, too long for the peer, too long for the port.
        let sent = [
            vec![0; 5],
            datagram(1, 1_400),
            datagram(2, 3_000),
            datagram(3, 100),
        ];
        send_bytes(&*ports[0], &mut cache, &sent);
        assert_eq!(bytes(&receive(&peers[0], &mut cache, 1)), sent[3..]);
        assert_eq!(ports[0].losses().send, 3, "{backend:?}");
    }
}

#[test]
fn a_full_ring_counts_what_it_loses() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(PACKET));
    let room = ports[0].descriptors();
    send_bytes(&peers[0], &mut cache, &vec![datagram(1, 60); room + 100]);
    eventually("the loss is counted", || ports[0].losses().receive == 100);
    receive(&*ports[0], &mut cache, room);
}

#[test]
fn the_descriptor_is_ready_only_for_frames_even_after_a_link_flap() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let peers = cables.peers();
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        cables.inside.run("ip link set port0 down");
        cables.inside.run("ip link set port0 up");
        cables.await_link();
        assert!(ports[0].arm(0) && !is_ready(&*ports[0]), "{backend:?}");
        send_bytes(&peers[0], &mut cache, &[datagram(1, 60)]);
        eventually("the descriptor is ready", || is_ready(&*ports[0]));
        receive(&*ports[0], &mut cache, 1);
        assert!(ports[0].arm(0) && !is_ready(&*ports[0]), "{backend:?}");
    }
}

#[test]
fn a_queue_that_empties_just_after_a_refusal_costs_no_frame() {
    let Some(cables) = Cables::new("").filter(|_| has_programs(&["tc"])) else {
        return;
    };
    // It holds one frame, for a few microseconds.
    cables
        .inside
        .run("tc qdisc add dev port0 root tbf rate 1gbit burst 2k limit 2k");
    let (ports, mut cache) = cables.open(PACKET);
    let (sent, mut frames) = (datagram(1, 1_500), Vec::new());
    for _ in 0..50_000 {
        if frames.is_empty() {
            frames.push(cache.copy(&sent).unwrap());
        }
        ports[0].send(0, &mut cache, &mut frames).unwrap();
    }
    assert_eq!(ports[0].losses().send, 0);
}

#[test]
fn a_merged_frame_that_the_kernel_cannot_cut_holds_up_no_other() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(PACKET));
    for (lost, len) in [(1, 1_400), (2, 5_000)] {
        let (sent, checksum, _) = partial(len);
        let mut broken = cache.copy(&sent).unwrap();
        // An IP header of no length.
        broken[18] = 0x40;
        broken.set_offload(Offload {
            checksum: Some(checksum),
            segmentation: Some(Segmentation::Tcp4),
            segment_size: 1_000,
            ecn: false,
        });
        let frames = vec![broken, cache.copy(&datagram(1, 100)).unwrap()];
        send_all(&*ports[0], &mut cache, frames);
        assert_eq!(
            bytes(&receive(&peers[0], &mut cache, 1)),
            [datagram(1, 100)]
        );
        assert_eq!(ports[0].losses().send, lost);
    }
}

#[test]
fn one_call_sends_a_whole_batch_even_past_frames_that_are_dropped() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    cables.outside.run("ip link set peer0 mtu 1000");
    let peers = cables.peers();
    for backend in BOTH {
        let (ports, mut cache) = cables.open(backend);
        let frame = |serial: u16| datagram(serial, if serial % 50 == 7 { 1_400 } else { 60 });
        let mut frames = Vec::from_iter((0..150).map(|it| cache.copy(&frame(it)).unwrap()));
        assert_eq!(ports[0].send(0, &mut cache, &mut frames).unwrap(), 150);
        assert!(ports[0].is_flushed(0), "{backend:?}");
        receive(&peers[0], &mut cache, 147);
    }
}

#[test]
fn a_port_of_several_queues_opens_on_an_interface_that_is_down() {
    let Some(cables) = Cables::new("") else {
        return;
    };
    cables.inside.run("ip link set port0 down");
    let (peers, (ports, mut cache)) = (cables.peers(), cables.open(Backend::Packet { queues: 3 }));
    send_bytes(&*ports[0], &mut cache, &vec![datagram(1, 60); 5]);
    assert_eq!(ports[0].losses().send, 5);
    cables.inside.run("ip link set port0 up");
    cables.await_link();
    let sent = Vec::from_iter((0..50).map(|flow| datagram(flow, 60)));
    send_bytes(&peers[0], &mut cache, &sent);
    receive(&*ports[0], &mut cache, sent.len());
}

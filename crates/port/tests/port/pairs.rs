//! Ports that meet without an interface: UDP and memif.

use std::fs;
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;

use fairwire_buffer::{Cache, Offload, Pool, Segmentation};
use fairwire_packet::{Checksum, Framing, Segments, Summary};
use fairwire_port::{Losses, MemifOptions, MemifPort, Port, UdpPort};
use fairwire_testbed::{Namespace, eventually};
use tempfile::TempDir;

use crate::cables::{CAPACITY, bytes, receive, send_all, send_bytes};
use crate::frames::{is_ready, partial};

pub fn cache() -> Cache {
    Pool::new(CAPACITY).unwrap().cache()
}

pub fn memif(path: &Path, is_client: bool, queues: u16) -> MemifPort {
    let options = MemifOptions {
        path: path.to_owned(),
        is_client,
        id: 7,
        queues,
    };
    MemifPort::open(options).unwrap()
}

fn await_connection(ports: [&MemifPort; 2]) {
    eventually("both connect", || ports.iter().all(|it| it.is_connected()));
}

/// A namespace whose loopback has Ethernet's MTU, so that long datagrams are fragmented.
fn loopback() -> Option<Namespace> {
    let namespace = Namespace::new()?;
    namespace.run("ip link set lo up mtu 1500");
    Some(namespace)
}

fn udp(namespace: &Namespace, local: u16, remote: u16) -> UdpPort {
    let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
    (namespace.enter(|| UdpPort::open(at(local), at(remote), 1 << 20))).unwrap()
}

/// Calls `check` with a sender and a receiver: of UDP, and of memif each way.
fn for_each_pair(check: impl Fn(&dyn Port, &dyn Port)) {
    for roles in [[false, true], [true, false]] {
        let folder = TempDir::new().unwrap();
        let [near, far] = roles.map(|role| memif(&folder.path().join("m"), role, 1));
        await_connection([&near, &far]);
        check(&near, &far);
    }
    if let Some(namespace) = loopback() {
        check(&udp(&namespace, 1, 2), &udp(&namespace, 2, 1));
    }
}

/// Batches of frames of many lengths up to `longest`, some in runs of equal ones.
pub fn assortment(longest: usize) -> Vec<Vec<Vec<u8>>> {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths = (14..2_100).chain((2_100..=longest).rev().step_by(997));
    let mut frames = Vec::new();
    for len in lengths.filter(|&len| len <= longest) {
        for _ in 0..if len % 50 == 0 { 70 } else { 1 } {
            let mut frame = vec![0; len];
            random.fill(&mut frame);
            frames.push(frame);
        }
    }
    frames.chunks(20).map(<[_]>::to_vec).collect()
}

#[test]
fn every_length_crosses_in_order() {
    for_each_pair(|near, far| {
        let mut cache = cache();
        for sent in assortment(65_507) {
            send_bytes(near, &mut cache, &sent);
            assert!(bytes(&receive(far, &mut cache, sent.len())) == sent);
        }
        assert_eq!([near.losses(), far.losses()], [Losses::default(); 2]);
        send_bytes(near, &mut cache, &[vec![1; 70_000], vec![2; 60]]);
        assert_eq!(bytes(&receive(far, &mut cache, 1)), [[2; 60]]);
        assert_eq!(near.losses().send, 1);
    });
}

/// Sends a merged frame between two others, and checks that finished segments arrive.
pub fn assert_finishes(near: &dyn Port, far: &dyn Port, cache: &mut Cache) {
    let (mut frames, mut expected) = (Vec::new(), Vec::new());
    for len in [500, 65_000, 501] {
        let (sent, checksum, whole) = partial(len);
        let mut frame = cache.copy(&sent).unwrap();
        frame.set_offload(Offload {
            checksum: Some(checksum),
            segmentation: (len > 1_000).then_some(Segmentation::Tcp4),
            segment_size: 1_000,
            ecn: false,
        });
        frames.push(frame);
        let summary = Summary::parse(&whole, Framing::Ethernet);
        let segments = Segments::new(&whole, &summary, 1_000).unwrap();
        expected.extend((0..segments.count()).map(|index| {
            let mut piece = vec![0; segments.piece_len(index, 1) as usize];
            segments.write_piece(&whole, index, 1, Checksum::Complete, &mut piece);
            piece
        }));
    }
    send_all(near, cache, frames);
    assert!(bytes(&receive(far, cache, 67)) == expected);
}

#[test]
fn offloads_are_finished_on_the_way_out() {
    for_each_pair(|near, far| assert_finishes(near, far, &mut cache()));
}

#[test]
fn no_wake_up_is_lost() {
    for_each_pair(|near, far| {
        let mut cache = cache();
        for _ in 0..3 {
            assert!(far.arm(0) && !is_ready(far));
            send_bytes(near, &mut cache, &[vec![0; 60], vec![1; 60]]);
            eventually("the receiver is woken", || is_ready(far));
            assert_eq!(far.receive(0, &mut cache, &mut Vec::new(), 1).unwrap(), 1);
            assert!(!far.arm(0) || is_ready(far));
            receive(far, &mut cache, 1);
        }
    });
}

#[test]
fn a_full_memif_ring_refuses_and_loses_nothing() {
    const COUNT: u32 = 200_000;
    let folder = TempDir::new().unwrap();
    let [server, client] = [false, true].map(|role| memif(&folder.path().join("m"), role, 2));
    await_connection([&server, &client]);
    let frame = |serial: u32| {
        serial
            .to_be_bytes()
            .repeat(if serial.is_multiple_of(999) { 1200 } else { 15 })
    };
    for (near, far) in [(&server, &client), (&client, &server)] {
        let (mut cache, mut random) = (cache(), fastrand::Rng::with_seed(2));
        let (mut unsent, mut waiting, mut arrived, mut refusals) = (0..COUNT, Vec::new(), 0, 0);
        while arrived < COUNT {
            let more = unsent
                .by_ref()
                .take(random.usize(..200).saturating_sub(waiting.len()));
            waiting.extend(more.map(|serial| cache.copy(&frame(serial)).unwrap()));
            near.send(1, &mut cache, &mut waiting).unwrap();
            refusals += usize::from(!waiting.is_empty());
            let mut frames = Vec::new();
            (far.receive(0, &mut cache, &mut frames, random.usize(..150))).unwrap();
            for received in frames {
                assert!(received[..] == frame(arrived));
                arrived += 1;
            }
        }
        assert!(refusals > 0);
    }
}

#[test]
fn either_end_of_a_memif_may_come_back() {
    let (folder, mut cache) = (TempDir::new().unwrap(), cache());
    let path = folder.path().join("m");
    for stays_client in [false, true] {
        let stays = memif(&path, stays_client, 1);
        for round in 1..=2 {
            eventually("it is alone", || !stays.is_connected());
            send_bytes(&stays, &mut cache, &[vec![0; 60]]);
            assert_eq!(stays.losses().send, round);
            assert!(stays.arm(0));
            let visits = memif(&path, !stays_client, 4);
            await_connection([&stays, &visits]);
            send_bytes(&visits, &mut cache, &[vec![1; 60]]);
            assert!(is_ready(&stays));
            assert_eq!(bytes(&receive(&stays, &mut cache, 1)), [[1; 60]]);
        }
    }
}

#[test]
fn a_memif_server_replaces_only_an_abandoned_socket() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("m");
    let refusal = || {
        let options = MemifOptions {
            path: path.clone(),
            is_client: false,
            id: 0,
            queues: 1,
        };
        MemifPort::open(options).err().unwrap().to_string()
    };
    fs::write(&path, "mine").unwrap();
    assert!(refusal().contains("in use"));
    assert_eq!(fs::read(&path).unwrap(), b"mine");
    fs::remove_file(&path).unwrap();

    drop(UnixListener::bind(&path).unwrap());
    // A child that another test is starting may hold the socket open for a moment.
    eventually("nobody listens", || {
        std::os::unix::net::UnixStream::connect(&path).is_err()
    });
    let server = memif(&path, false, 1);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o660
    );
    assert!(refusal().contains("in use"));
    drop(server);
    assert!(!path.exists());
}

#[test]
fn udp_hears_only_its_peer_and_outlasts_its_absence() {
    let Some(namespace) = loopback() else { return };
    let (port, mut cache) = (udp(&namespace, 1, 2), cache());
    for _ in 0..3 {
        send_bytes(&port, &mut cache, &[vec![0; 60]]);
    }
    let [peer, stranger] =
        [2, 3].map(|port| (namespace.enter(|| UdpSocket::bind(("127.0.0.1", port)))).unwrap());
    for (socket, datagram) in [(&stranger, &[1; 60][..]), (&peer, &[]), (&peer, &[2; 60])] {
        socket.send_to(datagram, "127.0.0.1:1").unwrap();
    }
    assert_eq!(bytes(&receive(&port, &mut cache, 1)), [[2; 60]]);
    assert_eq!(port.losses().receive, 1);

    // Frames that were merged on the way out reach an ordinary socket one by one.
    send_bytes(&port, &mut cache, &[vec![3; 100], vec![4; 100]]);
    peer.set_nonblocking(true).unwrap();
    let mut datagram = [0; 300];
    for byte in [3, 4] {
        eventually("a datagram arrives", || {
            peer.recv(&mut datagram)
                .is_ok_and(|len| datagram[..len] == [byte; 100])
        });
    }
}

#[test]
fn udp_counts_what_its_socket_had_no_room_for() {
    let Some(namespace) = loopback() else { return };
    let (near, far, mut cache) = (udp(&namespace, 1, 2), udp(&namespace, 2, 1), cache());
    eventually("a loss is counted", || {
        send_bytes(&near, &mut cache, &vec![vec![0; 1400]; 200]);
        far.losses().receive > 0
    });
}

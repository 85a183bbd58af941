//! DPDK's virtual devices, without huge pages. A ring device receives what it sends.

use std::sync::{Arc, LazyLock};

use fairwire_buffer::{Cache, LOANS, Pool};
use fairwire_port::{DpdkOptions, Losses, Port};

use crate::cables::{CAPACITY, bytes, receive, send_all, send_bytes};
use crate::pairs::{assert_finishes, assortment};

const DEVICES: [&str; 5] = [
    "net_ring0,mtu=9000,rxq=1",
    "net_ring1,rxq=1",
    "net_ring2,rxq=1",
    "net_ring3",
    "net_null0,size=100,rxq=2",
];

static OPTIONS: LazyLock<DpdkOptions> = LazyLock::new(|| DpdkOptions {
    devices: DEVICES.map(String::from).into(),
    eal: vec!["--no-huge".into()],
    queues: 1,
});

fn open(device: usize) -> (Arc<dyn Port>, Cache) {
    static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(CAPACITY).unwrap());
    (OPTIONS.open(DEVICES[device]).unwrap(), POOL.cache())
}

/// One test, since all of them share a process's mbufs and its pool's loans.
#[test]
fn virtual_devices_forward() {
    every_length_crosses_in_order();
    no_byte_is_copied_between_devices();
    every_receive_queue_is_served();
    neither_drops_nor_a_backlog_use_up_the_mbufs();
    for (device, reason) in [(DEVICES[0], "only once"), ("net_null9", "without it")] {
        let said = OPTIONS.open(device).err().unwrap().to_string();
        assert!(said.contains(reason), "{said}");
    }
}

fn every_length_crosses_in_order() {
    let (port, mut cache) = open(0);
    for sent in assortment(9_022) {
        send_bytes(&*port, &mut cache, &sent);
        assert!(bytes(&receive(&*port, &mut cache, sent.len())) == sent);
    }
    assert_finishes(&*port, &*port, &mut cache);
    assert_eq!(port.losses(), Losses::default());
    send_bytes(
        &*port,
        &mut cache,
        &[vec![0; 9_023], vec![1; 13], vec![2; 14]],
    );
    assert_eq!(bytes(&receive(&*port, &mut cache, 1)), [[2; 14]]);
    assert_eq!(port.losses().send, 2);
}

fn no_byte_is_copied_between_devices() {
    let ((first, mut cache), (second, _)) = (open(1), open(2));
    send_bytes(&*first, &mut cache, &[(0..100).collect()]);
    let mut frames = receive(&*first, &mut cache, 1);
    frames[0].trim_front(4);
    frames[0].truncate(60);
    let address = frames[0].as_ptr();
    send_all(&*second, &mut cache, frames);
    let frames = receive(&*second, &mut cache, 1);
    assert_eq!(frames[0].as_ptr(), address);
    assert!(frames[0].iter().copied().eq(4..64));

    let numbered = |serial: u32| serial.to_be_bytes().repeat(15);
    let mut frames: Vec<_> = (0..2_000)
        .map(|it| cache.copy(&numbered(it)).unwrap())
        .collect();
    let taken = first.send(0, &mut cache, &mut frames).unwrap();
    assert!(taken < 2_000 && frames[0][..] == numbered(taken as u32));
    let arrived = bytes(&receive(&*first, &mut cache, taken));
    assert!(arrived.into_iter().eq((0..taken as u32).map(numbered)));
}

fn every_receive_queue_is_served() {
    let (port, mut cache) = open(3);
    assert!(port.queues() > 1);
    for queue in 0..port.queues() {
        let mut frames = vec![cache.copy(&[queue as u8; 60]).unwrap()];
        port.send(queue, &mut cache, &mut frames).unwrap();
        port.receive(queue, &mut cache, &mut frames, 1).unwrap();
        assert_eq!(bytes(&frames), [[queue as u8; 60]]);
    }
}

/// A null device always has a frame, for as long as there is an mbuf.
fn neither_drops_nor_a_backlog_use_up_the_mbufs() {
    let (port, mut cache) = open(4);
    let backlog = LOANS as usize + 5_000;
    for round in 0..6 {
        let mut frames = Vec::new();
        let count = port.receive(round % 2, &mut cache, &mut frames, backlog);
        assert_eq!(count.unwrap(), backlog);
        assert!(frames.iter().all(|frame| frame.len() == 100));
        assert!(frames[0].loan().is_some() && frames[backlog - 1].loan().is_none());
        frames.into_iter().for_each(|frame| cache.free(frame));
    }
}

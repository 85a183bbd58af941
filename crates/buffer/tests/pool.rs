//! The pool, through its public interface.

use std::sync::mpsc;
use std::thread;

use fairwire_buffer::{
    CHUNK, Capacity, Checksum, Error, HANDLE_BITS, MAX_FRAME, Offload, Pool, Segmentation,
};

const CAPACITY: Capacity = Capacity {
    frames: 20_000,
    bytes: 256 << 20,
};

#[test]
fn holds_its_capacity_at_every_length() {
    let pool = Pool::new(CAPACITY).unwrap();
    let mut cache = pool.cache();
    let edges = (0..19).flat_map(|power| [1 << power, (1 << power) + 1]);
    for len in edges.chain([MAX_FRAME]) {
        let count = (CAPACITY.bytes as usize / len).min(CAPACITY.frames as usize);
        let frames: Vec<_> = (0..count).map(|_| cache.alloc(len).unwrap()).collect();
        assert!(frames.iter().all(|frame| frame.len() == len));
        frames.into_iter().for_each(|frame| cache.free(frame));
    }
    assert!(cache.alloc(MAX_FRAME + 1).is_none());
    drop(cache);
    assert_eq!(pool.in_use(), 0);
}

#[test]
fn runs_out_without_harm_and_recovers() {
    let pool = Pool::new(Capacity {
        frames: 1,
        bytes: 64,
    })
    .unwrap();
    let mut cache = pool.cache();
    let mut frames: Vec<_> = std::iter::from_fn(|| cache.alloc(64)).collect();
    frames.pop();
    assert!(cache.alloc(64).is_some());
}

#[test]
fn frames_keep_their_bytes_across_threads() {
    let pool = Pool::new(CAPACITY).unwrap();
    let (handles, arrivals) = mpsc::sync_channel(200);
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut cache, mut random) = (pool.cache(), fastrand::Rng::with_seed(1));
            for serial in 0..5_000 {
                let longest = 1 << random.u32(0..17);
                let mut frame = cache.alloc(random.usize(1..=longest)).unwrap();
                frame.fill(serial as u8);
                frame.set_stamp(serial);
                handles.send(frame.into_handle()).unwrap();
            }
        });
        let mut cache = pool.cache();
        for (serial, handle) in (0..5_000).zip(arrivals) {
            assert!(handle < 1 << HANDLE_BITS);
            let frame = pool.claim(handle).unwrap();
            assert_eq!(frame.stamp(), serial);
            assert!(frame.iter().all(|&byte| byte == serial as u8));
            cache.free(frame);
        }
    });
    assert_eq!(pool.in_use(), 0);
}

#[test]
fn a_handle_is_claimed_once() {
    let pool = Pool::new(CAPACITY).unwrap();
    let handle = pool.cache().alloc(60).unwrap().into_handle();
    let frame = pool.claim(handle);
    assert!(frame.is_some());
    for stray in [handle, 9_999, u32::MAX] {
        assert!(pool.claim(stray).is_none());
    }
}

#[test]
fn a_frame_outlives_its_pool_and_goes_home_from_another() {
    let frame = Pool::new(CAPACITY)
        .unwrap()
        .cache()
        .copy(b"orphan")
        .unwrap();
    assert_eq!(&frame[..], b"orphan");
    let other = Pool::new(CAPACITY).unwrap();
    other.cache().free(frame);
    assert_eq!(other.in_use(), 0);
}

#[test]
fn holds_millions_of_frames_and_gigabytes() {
    let pool = Pool::new(Capacity {
        frames: 4_000_000,
        bytes: 2 << 30,
    })
    .unwrap();
    assert!(pool.handles() <= 1 << HANDLE_BITS);
    for len in [0, 1, 1_514, MAX_FRAME] {
        assert_eq!(pool.cache().alloc(len).unwrap().len(), len);
    }
}

#[test]
fn refuses_more_buffers_than_handles() {
    let huge = Capacity {
        frames: u32::MAX,
        bytes: u64::MAX,
    };
    assert!(matches!(Pool::new(huge), Err(Error::TooLarge(_))));
}

#[test]
fn reads_and_writes_the_virtio_header() {
    let words = [66u16, 1448, 34, 16].map(u16::to_ne_bytes).concat();
    let header = [&[1, 0x81], &words[..]].concat().try_into().unwrap();
    let offload = Offload {
        checksum: Some(Checksum {
            start: 34,
            offset: 16,
        }),
        segmentation: Some(Segmentation::Tcp4),
        segment_size: 1448,
        ecn: true,
    };
    assert_eq!(Offload::from_virtio(&header), offload);
    assert_eq!(offload.to_virtio(66), header);
}

#[test]
fn chunks_are_found_by_address() {
    let pool = Pool::with_chunks(CAPACITY, 64).unwrap();
    let (lease, mut cache) = (pool.lease(), pool.cache());
    let mut chunks: Vec<_> = std::iter::from_fn(|| cache.alloc_chunk()).collect();
    assert_eq!(chunks.len() * CHUNK, lease.memory().len());
    assert_eq!(pool.chunk_address(&cache.alloc(CHUNK).unwrap()), None);

    let mut chunk = chunks.swap_remove(5);
    chunk.trim_front(256);
    chunk[0] = 7;
    let address = pool.chunk_address(&chunk).unwrap();
    assert_eq!(
        chunk.as_ptr().addr(),
        lease.memory().addr() + address as usize
    );
    assert!(lease.reclaim(address).is_none());
    assert_eq!(lease.lend(chunk), address);
    assert!(pool.lease().reclaim(address).is_none());
    assert_eq!(lease.reclaim(address).unwrap()[256], 7);
    assert!(lease.reclaim(u64::MAX).is_none());
}

#[test]
fn only_what_an_ended_lease_had_lent_is_written_off() {
    let pool = Pool::with_chunks(CAPACITY, 64).unwrap();
    let (ended, other, mut cache) = (pool.lease(), pool.lease(), pool.cache());
    let mut chunk = || cache.alloc_chunk().unwrap();
    let (lost, lent) = (ended.lend(chunk()), other.lend(chunk()));
    let parked = chunk().into_handle();
    drop(ended);
    drop((other.reclaim(lent).unwrap(), pool.claim(parked).unwrap()));
    let rest: Vec<_> = std::iter::from_fn(|| cache.alloc_chunk()).collect();
    assert_eq!(rest.len(), 63);
    assert!(rest.iter().all(|it| pool.chunk_address(it) != Some(lost)));
    drop((rest, cache));
    assert_eq!(pool.in_use(), 0);
}

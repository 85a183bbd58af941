//! Peers that break the rules. Each is sent away with a reason, and the next is served.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

use fairwire_buffer::{Cache, Capacity, Pool};
use fairwire_testbed::eventually;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use tempfile::TempDir;

use super::channel::{Channel, readable};
use super::message::{Hello, Message, Place, VERSION};
use super::socket::{self, Listener};
use super::{MemifOptions, MemifPort};
use crate::Port;
use crate::bell::Bell;

const SIZE: u64 = 1 << 16;
/// Where the ring to the server starts, and the ring to the client. Each has eight slots.
const RINGS: [u64; 2] = [0, 256];
const HEAD: u64 = 6;

struct Rig {
    port: MemifPort,
    options: MemifOptions,
    cache: Cache,
    never: Bell,
    _folder: TempDir,
}

/// What a client offers, which a test may spoil first.
struct Offer {
    id: u32,
    memory: File,
    size: u64,
    rings: Vec<(Place, OwnedFd)>,
}

impl Offer {
    fn new() -> Self {
        let memory = File::from(memfd_create("test", MemfdFlags::ALLOW_SEALING).unwrap());
        memory.set_len(SIZE).unwrap();
        fcntl_add_seals(&memory, SealFlags::SHRINK).unwrap();
        let ring = |offset: u64| {
            (memory.write_all_at(&0x03e3_1f20u32.to_ne_bytes(), offset)).unwrap();
            let place = Place {
                to_server: offset == RINGS[0],
                index: 0,
                region: 0,
                offset: offset as u32,
                log2_slots: 3,
            };
            (place, eventfd(0, EventfdFlags::CLOEXEC).unwrap())
        };
        Self {
            id: 0,
            size: SIZE,
            rings: RINGS.map(ring).into(),
            memory,
        }
    }

    /// Fills a ring's first slots, each with flags, a region, a length and an offset.
    fn post(&self, ring: u64, slots: &[(u16, u16, u32, u32)], head: u16) {
        for (&(flags, region, len, offset), at) in slots.iter().zip((ring + 128..).step_by(16)) {
            let shorts = [flags, region].map(u16::to_ne_bytes).concat();
            let slot = [shorts, [len, offset].map(u32::to_ne_bytes).concat()].concat();
            self.memory.write_all_at(&slot, at).unwrap();
        }
        (self.memory.write_all_at(&head.to_ne_bytes(), ring + HEAD)).unwrap();
    }
}

impl Rig {
    fn new(is_client: bool) -> Self {
        let folder = TempDir::new().unwrap();
        let options = MemifOptions {
            path: folder.path().join("socket"),
            is_client,
            id: 0,
            queues: 1,
        };
        let capacity = Capacity {
            frames: 1024,
            bytes: 1 << 24,
        };
        Self {
            port: MemifPort::open(options.clone()).unwrap(),
            options,
            cache: Pool::new(capacity).unwrap().cache(),
            never: Bell::new().unwrap(),
            _folder: folder,
        }
    }

    fn call(&self, offer: &Offer) -> io::Result<Channel> {
        eventually("the last peer is gone", || !self.port.is_connected());
        let channel = socket::connect(&self.options.path)?;
        channel.next(self.never.as_fd())?;
        let init = Message::Init {
            version: VERSION,
            id: offer.id,
            is_ethernet: true,
        };
        let (index, size) = (0, offer.size);
        let region = (
            Message::AddRegion { index, size },
            Some(offer.memory.as_fd()),
        );
        let rings =
            (offer.rings.iter()).map(|(at, bell)| (Message::AddRing(*at), Some(bell.as_fd())));
        let messages = [(init, None), region].into_iter().chain(rings);
        for (message, fd) in messages.chain([(Message::Connect, None)]) {
            channel.send(&message, fd)?;
            channel.next(self.never.as_fd())?;
        }
        eventually("the port is connected", || self.port.is_connected());
        Ok(channel)
    }

    /// Receives what there is, and tries to send a frame that is `len` long.
    fn exchange(&mut self, len: usize) -> Vec<Vec<u8>> {
        let mut frames = vec![self.cache.alloc(len).unwrap()];
        self.port.send(0, &mut self.cache, &mut frames).unwrap();
        frames.clear();
        (self.port.receive(0, &mut self.cache, &mut frames, 64)).unwrap();
        frames.iter().map(|frame| frame.to_vec()).collect()
    }

    fn assert_serves_the_next(&mut self) {
        let offer = Offer::new();
        let _channel = self.call(&offer).unwrap();
        offer.memory.write_all_at(&[7; 60], 1000).unwrap();
        offer.post(RINGS[0], &[(1, 0, 20, 1000), (0, 0, 40, 1020)], 2);
        assert_eq!(self.exchange(60), [[7; 60]]);
    }
}

fn parting_words(channel: &Channel) -> String {
    assert_eq!(readable([channel.as_fd()], Duration::from_secs(60)), [true]);
    channel.receive().unwrap_err().to_string()
}

#[test]
fn a_bad_offer_is_refused() {
    type Spoil = fn(&mut Offer);
    let cases: [(Spoil, &str); 13] = [
        (|it| it.id = 5, "the id is 0, not 5"),
        (|it| it.memory = tempfile::tempfile().unwrap(), "sealed"),
        (|it| it.size = SIZE + 1, "longer than its file"),
        (|it| it.size = u64::MAX, "exceed"),
        (|it| it.rings[0].0.offset = SIZE as u32 - 128, "bounds"),
        (|it| it.rings[0].0.offset = u32::MAX - 3, "bounds"),
        (|it| it.rings[0].0.offset = 1, "misaligned"),
        (|it| it.rings[0].0.region = 1, "bounds"),
        (|it| it.rings[0].0.log2_slots = 255, "too long"),
        (|it| it.rings[0].0.offset = 1024, "cookie"),
        (|it| it.rings[1].0.to_server = true, "too many"),
        (|it| it.rings.truncate(1), "each way"),
        (|it| it.rings[1].1 = io::pipe().unwrap().1.into(), "eventfd"),
    ];
    let mut rig = Rig::new(false);
    for (spoil, reason) in cases {
        let mut offer = Offer::new();
        spoil(&mut offer);
        let said = rig.call(&offer).err().expect(reason).to_string();
        assert!(said.contains(reason), "{said}");
    }
    rig.assert_serves_the_next();
}

#[test]
fn a_bad_ring_ends_the_connection() {
    let mut rig = Rig::new(false);
    for (ring, slot, head, reason) in [
        (RINGS[0], (0, 0, 60, 1000), 9, "too far"),
        (RINGS[0], (0, 0, 60, SIZE as u32 - 59), 1, "bounds"),
        (RINGS[0], (0, 0, 60, u32::MAX), 1, "bounds"),
        (RINGS[0], (0, 1, 60, 1000), 1, "bounds"),
        (RINGS[0], (1, 0, 60, 1000), 1, "last buffer"),
        (RINGS[1], (0, 0, 2048, 1000), u16::MAX, "too far"),
        (RINGS[1], (0, 0, 2048, SIZE as u32 - 59), 1, "bounds"),
        (RINGS[1], (0, 0, 0, 1000), 1, "no room"),
    ] {
        let offer = Offer::new();
        let channel = rig.call(&offer).unwrap();
        offer.post(ring, &[slot], head);
        assert!(rig.exchange(60).is_empty());
        let said = parting_words(&channel);
        assert!(said.contains(reason), "{said}");
    }
    rig.assert_serves_the_next();
}

#[test]
fn a_frame_of_no_possible_length_is_only_lost() {
    let (mut rig, offer) = (Rig::new(false), Offer::new());
    let _channel = rig.call(&offer).unwrap();
    let slots = [(0, 0, 13, 1000), (0, 0, u32::MAX, 0), (0, 0, 14, 1000)];
    offer.post(RINGS[0], &slots, 3);
    offer.post(RINGS[1], &[(0, 0, 100, 2000); 8], 8);
    assert_eq!(rig.exchange(801), [[0; 14]]);
    let losses = rig.port.losses();
    assert_eq!((losses.receive, losses.send), (2, 1));
}

#[test]
fn a_full_interrupt_counter_does_not_hold_the_sender() {
    let (mut rig, offer) = (Rig::new(false), Offer::new());
    let channel = rig.call(&offer).unwrap();
    offer.post(RINGS[1], &[(0, 0, 2048, 1000)], 1);
    let mut bell = File::from(offer.rings[1].1.try_clone().unwrap());
    bell.write_all(&(u64::MAX - 1).to_ne_bytes()).unwrap();
    rig.exchange(60);
    assert!(parting_words(&channel).contains("counter is full"));
    rig.assert_serves_the_next();
}

/// Exchanges frames while another thread writes all over the slots of the rings at `rings`.
/// Returns how many frames came in.
fn scribble(rig: &mut Rig, memory: &File, rings: &[u64], count_at: u64, seed: u64) -> usize {
    let mut received = 0;
    thread::scope(|scope| {
        let scribbler = scope.spawn(|| {
            let mut random = fastrand::Rng::with_seed(seed);
            for step in 0..2_000u16 {
                let ring = rings[random.usize(..rings.len())];
                // Mostly plausible, so that the connection lasts.
                let [kind, len, offset] = match random.u8(..) {
                    0 => [(); 3].map(|()| random.u32(..)),
                    _ => [
                        random.u32(..4) / 3,
                        random.u32(1..3000),
                        random.u32(9000..40_000),
                    ],
                };
                let slot = [kind, len, offset].map(u32::to_ne_bytes).concat();
                (memory.write_all_at(&slot, ring + 128 + 16 * random.u64(..8))).unwrap();
                (memory.write_all_at(&(step / 250).to_ne_bytes(), ring + count_at)).unwrap();
            }
        });
        let mut is_last = false;
        while !std::mem::replace(&mut is_last, scribbler.is_finished()) {
            let frames = rig.exchange(2500);
            assert!(frames.iter().all(|it| (14..1 << 16).contains(&it.len())));
            received += frames.len();
        }
    });
    received
}

#[test]
fn a_server_outlives_a_client_that_writes_anything() {
    let mut rig = Rig::new(false);
    for seed in 0..10 {
        let offer = Offer::new();
        let _channel = rig.call(&offer).unwrap();
        assert!(scribble(&mut rig, &offer.memory, &RINGS, HEAD, seed) <= 7);
    }
    rig.assert_serves_the_next();
}

#[test]
fn a_client_outlives_a_server_that_writes_anything() {
    let mut rig = Rig::new(true);
    let listener = Listener::bind(&rig.options.path).unwrap();
    for seed in 0..10 {
        let calling = readable([listener.as_fd()], Duration::from_secs(60));
        assert_eq!(calling, [true]);
        let channel = listener.accept().unwrap();
        let hello = Hello {
            versions: [0, u16::MAX],
            last_region: 0,
            last_ring_to_client: u16::MAX,
            last_ring_to_server: u16::MAX,
            log2_slots: 3,
        };
        let (mut answer, mut memory, mut rings) = (Message::Hello(hello), None, Vec::new());
        loop {
            channel.send(&answer, None).unwrap();
            answer = Message::Ack;
            match channel.next(rig.never.as_fd()).unwrap() {
                (Message::AddRegion { .. }, file) => memory = file.map(File::from),
                (Message::AddRing(place), _) => rings.push(place.offset.into()),
                (Message::Connect, _) => break,
                _ => {}
            }
        }
        channel.send(&Message::Connected, None).unwrap();
        eventually("the port is connected", || rig.port.is_connected());
        let memory = memory.unwrap();
        assert!(memory.set_len(0).is_err() && rings.len() == 2);
        assert!(scribble(&mut rig, &memory, &rings, 64, seed) <= 7);
    }
}

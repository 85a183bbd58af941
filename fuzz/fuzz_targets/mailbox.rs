//! A client in another process that sends any hello, and then writes anything in its shared memory.
//! It must stay in its class, and leave an honest client its share.
#![no_main]

use std::os::fd::AsFd;

use fairwire_arbiter::guest::{Parcel, Shape};
use fairwire_arbiter::{Arbiter, Options, Reply, Request, Sink};
use fairwire_client::protocol::Hello;
use fairwire_fuzz::records;
use fairwire_mailbox::Memory;
use fairwire_sched::{Class, ClassId, Departure, Dropped, Nanos, Overhead, Queue, Rate, Tree};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

const HONEST: u32 = 999_999;
const STEP_NANOS: u64 = 20_000;
const MOST_MEMORY: usize = 1 << 20;

struct Link {
    rogue: ClassId,
    max_len: u32,
    /// The bytes that the honest client and the other have sent.
    sent: [u64; 2],
}

impl Link {
    fn count_rogue(&mut self, class: ClassId, len: u32) {
        assert!(class == self.rogue && len <= self.max_len);
        self.sent[1] += u64::from(len);
    }
}

impl Sink for Link {
    fn depart(&mut self, packet: Departure<u32>) {
        match packet.handle {
            HONEST => self.sent[0] += u64::from(packet.len),
            _ => self.count_rogue(packet.class, packet.len),
        }
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        assert_ne!(packet.handle, HONEST);
    }

    fn adopt(&mut self, frame: Parcel<'_>, _: ClassId, _: Nanos) -> Option<Request> {
        let mut copy = vec![0; frame.size()];
        frame.copy_to(&mut copy);
        Request::new(0, copy.len() as u32).ok()
    }

    fn replied(&mut self, reply: Reply) {
        if let Ok(grant) = reply {
            self.count_rogue(grant.class, grant.len);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut records = records::<2>(input);
    let Some(([options, _], message)) = records.next() else {
        return;
    };
    let Some(hello) = Hello::decode(message) else {
        return;
    };
    let shape = Shape::new(
        hello.mode,
        hello.capacity as usize,
        hello.max_len.unwrap_or(1514),
    );
    let Some(shape) = shape.ok().filter(|shape| shape.bytes() <= MOST_MEMORY) else {
        return;
    };

    let mut tree = Tree::new(Rate::from_bits_per_second(1_000_000_000).unwrap());
    let honest = tree.add(Class::default());
    let rogue = tree.add(Class {
        queue: if options & 1 == 1 {
            Queue::FlowCodel
        } else {
            Queue::default()
        },
        ..Class::default()
    });
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let mut honest = arbiter.clients().join(Options::class(honest)).unwrap();
    let (near, _far) = socketpair(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC,
        None,
    )
    .unwrap();
    let invitation = arbiter.clients().invite(rogue, shape).unwrap();
    let file = invitation.offer().file;
    let mut memory = Memory::open(file.as_fd(), shape.bytes()).unwrap();
    Memory::seal(file.as_fd()).unwrap();
    let hosted = (arbiter.clients()).host(invitation, rogue, Overhead::NONE, near.into());
    let (guest, mut whole) = (hosted.unwrap(), memory.buffers(1, shape.bytes() - 64));
    let memory = whole.get_mut(0).unwrap();

    let max_len = shape.max_len();
    let (mut link, mut now) = (
        Link {
            rogue,
            max_len,
            sent: [0; 2],
        },
        0,
    );
    for (word, bytes) in records.take(64) {
        let start = 8 * usize::from(u16::from_le_bytes(word));
        for (place, &byte) in memory.iter_mut().skip(start).zip(bytes) {
            *place = byte;
        }
        guest.answer();
        let _ = honest.send_batch(std::iter::repeat(Request::new(HONEST, 500).unwrap()));
        arbiter.scan(Nanos(now), &mut link);
        now += STEP_NANOS;
    }
    assert!(
        link.sent[1] <= link.sent[0] + 16 * u64::from(max_len.max(1538)),
        "{:?}",
        link.sent
    );

    let lease = guest.lease();
    drop(guest);
    let mut due = Some(Nanos(now));
    while let Some(now) = due {
        arbiter.scan(now, &mut link);
        due = arbiter.next_departure();
    }
    arbiter.scan(Nanos(u64::MAX / 2), &mut link);
    assert!(lease.is_over());
});

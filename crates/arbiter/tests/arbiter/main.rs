//! The arbiter through its public API: in virtual time, and with its own thread.
#![cfg(not(loom))]

mod backpressure;
mod dispatch;
mod guests;
mod membership;
mod random;
mod scan;
mod succession;
mod threads;
mod untrusted;

use fairwire_arbiter::sched::{Class, Departure, Dropped, Nanos, Rate, Tree, Weight};
use fairwire_arbiter::{Arbiter, Client, Options, Reply, Request, Sink};

type Record = Vec<Result<Departure<u32>, Dropped<u32>>>;

/// A packet of this many bytes lasts a microsecond on the [`link`].
const LEN: u32 = 125;
const US: u64 = 1000;

/// A gigabit link with a class of each weight.
fn link(weights: &[u32]) -> Tree {
    let mut tree = Tree::new(Rate::from_bits_per_second(1_000_000_000).unwrap());
    for &weight in weights {
        tree.add(Class {
            weight: Weight::new(weight).unwrap(),
            ..Class::default()
        });
    }
    tree
}

fn weighted(weight: u32) -> Options {
    Options::weighted(Weight::new(weight).unwrap())
}

fn join(arbiter: &Arbiter, options: Options) -> Client {
    arbiter.clients().join(options).unwrap()
}

fn request(handle: u32) -> Request {
    Request::new(handle, LEN).unwrap()
}

/// Fills a client's mailbox with requests that all have one handle, and returns how many it took.
fn fill(client: &mut Client, handle: u32) -> usize {
    let receipt = client.send_batch(std::iter::repeat(request(handle)));
    receipt.map_or(0, |receipt| receipt.accepted)
}

/// Scans at `from`, and then whenever the arbiter asks to, until it has nothing left.
fn run_out(arbiter: &mut Arbiter, from: u64, sink: &mut impl Sink) {
    let mut now = Some(Nanos(from));
    while let Some(time) = now {
        arbiter.scan(time, sink);
        now = arbiter.next_departure();
    }
}

/// The handles of the packets that left.
fn handles(record: &Record) -> Vec<u32> {
    record.iter().flatten().map(|one| one.handle).collect()
}

fn count(record: &Record, handle: u32) -> usize {
    let sent = record.iter().flatten();
    sent.filter(|one| one.handle == handle).count()
}

fn replies(client: &mut Client) -> Vec<Reply> {
    let mut replies = Vec::new();
    client.receive(usize::MAX, |reply| replies.push(reply));
    replies
}

/// A port with a ring of its own.
#[derive(Default)]
struct Port {
    room: usize,
    record: Record,
}

impl Sink for Port {
    fn room(&mut self) -> usize {
        self.room
    }

    fn depart(&mut self, packet: Departure<u32>) {
        self.room = self.room.checked_sub(1).expect("the port was overrun");
        self.record.depart(packet);
    }

    fn discard(&mut self, packet: Dropped<u32>) {
        self.record.discard(packet);
    }
}

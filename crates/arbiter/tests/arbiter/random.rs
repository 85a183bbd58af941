//! Random clients of every kind at once, against a ledger of what each has sent.

use std::collections::BTreeMap;

use fairwire_arbiter::sched::{ClassId, Kind, Nanos, Queue};
use fairwire_arbiter::{Arbiter, Client, Options, Request};
use fastrand::Rng;

use crate::*;

const CLASSES: u32 = 4;

struct Member {
    client: Client,
    number: u32,
    grants: bool,
}

/// For each handle that is out: its sender and its length.
#[derive(Default)]
struct Ledger {
    out: BTreeMap<u32, (u32, u32)>,
    /// The last handle that left, for each sender and class.
    last: BTreeMap<(u32, ClassId), u32>,
}

impl Ledger {
    fn settle(&mut self, handle: u32, class: ClassId, len: u32, left: bool) {
        let (sender, asked) = self.out.remove(&handle).expect("a handle came back twice");
        assert_eq!(len, asked);
        if left {
            assert!(self.last.insert((sender, class), handle) < Some(handle));
        }
    }

    fn read_port(&mut self, port: &mut Port) {
        for one in port.record.drain(..) {
            match one {
                Ok(one) => self.settle(one.handle, one.class, one.len, true),
                Err(one) => self.settle(one.handle, one.class, one.len, false),
            }
        }
    }

    fn read_grants(&mut self, client: &mut Client, max: usize) -> usize {
        let count = client.receive(max, |reply| match reply {
            Ok(one) => self.settle(one.handle, one.class, one.len, true),
            Err(one) => self.settle(one.handle, one.class, one.len, false),
        });
        assert!(count <= max);
        count
    }
}

fn any_member(rng: &mut Rng, arbiter: &Arbiter, number: u32) -> Member {
    let options = match rng.u8(..3) {
        0 => weighted(rng.u32(1..100)),
        1 => Options::class(ClassId(rng.u32(..CLASSES))),
        _ => Options::many_classes(),
    };
    let options = options.capacity(rng.usize(1..200));
    let options = options.aggregate(if rng.u8(..4) == 0 { 3000 } else { 0 });
    let grants = rng.u8(..3) == 0;
    Member {
        client: join(arbiter, if grants { options.grants() } else { options }),
        number,
        grants,
    }
}

fn play(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let mut tree = link(&[1, 2, 3, 4]);
    tree.algorithm = rng.choice(Kind::BUILT_IN).unwrap();
    tree.limits.packets = rng.u32(50..2000);
    tree.classes[0].queue = Queue::Fifo { limit: 30 };
    if rng.bool() {
        tree.classes[1].queue = Queue::FlowCodel;
    }
    let mut arbiter = Arbiter::new(&tree).unwrap();
    let (mut ledger, mut port) = (Ledger::default(), Port::default());
    let mut members = vec![any_member(rng, &arbiter, 0)];
    let (mut now, mut handles) = (0, 0..);
    for step in 1..1000 {
        let index = rng.usize(..members.len());
        match rng.u8(..20) {
            0 => members.push(any_member(rng, &arbiter, step)),
            // One that leaves with grants to come gives those handles up.
            1 if members.len() > 1 && !members[index].grants => drop(members.remove(index)),
            2..10 => {
                let Member { client, number, .. } = &mut members[index];
                let (count, class) = (rng.usize(..100), ClassId(rng.u32(..CLASSES)));
                let _ = client.send_batch(handles.by_ref().take(count).map(|handle| {
                    let len = rng.u32(1..400);
                    ledger.out.insert(handle, (*number, len));
                    Request::for_class(handle, class, len).unwrap()
                }));
            }
            10..13 => _ = ledger.read_grants(&mut members[index].client, rng.usize(..100)),
            _ => {
                now += rng.choice([0, US, 100 * US, 1500 * US]).unwrap();
                port.room = rng.usize(..400);
                arbiter.scan(Nanos(now), &mut port);
                ledger.read_port(&mut port);
            }
        }
    }

    let closes = rng.bool();
    if closes {
        arbiter.close(&mut port);
    }
    loop {
        port.room = usize::MAX;
        run_out(&mut arbiter, now, &mut port);
        ledger.read_port(&mut port);
        let clients = members.iter_mut().map(|member| &mut member.client);
        let read = clients.map(|client| ledger.read_grants(client, usize::MAX));
        if read.sum::<usize>() == 0 {
            break;
        }
    }
    assert_eq!(ledger.out.len(), 0, "seed {seed} lost packets");
}

#[test]
fn every_handle_comes_back_once_and_in_its_class_s_order() {
    (0..100).for_each(play);
}

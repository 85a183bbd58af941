//! Two ports under test, each with a veth to a neighbour that sends and receives raw frames.

use fairwire_buffer::{Cache, Capacity, Frame, Pool};
use fairwire_port::{Interface, PacketOptions, PacketPort, Port, XdpPort};
use fairwire_testbed::{Namespace, Turn, eventually, take_turn, veth};

pub const CAPACITY: Capacity = Capacity {
    frames: 100_000,
    bytes: 256 << 20,
};
const SEND_BUFFER: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Packet { queues: usize },
    Xdp,
}

pub const PACKET: Backend = Backend::Packet { queues: 1 };
pub const BOTH: [Backend; 2] = [PACKET, Backend::Xdp];

/// `port0` and `port1` are in `inside`; their peers, `peer0` and `peer1`, in `outside`.
pub struct Cables {
    pub inside: Namespace,
    pub outside: Namespace,
    _turn: Turn,
}

impl Cables {
    pub fn new(options: &str) -> Option<Self> {
        let _turn = take_turn();
        let (inside, outside) = (Namespace::new()?, Namespace::new()?);
        veth((&inside, "port0"), (&outside, "peer0"), options);
        veth((&inside, "port1"), (&outside, "peer1"), options);
        Some(Self {
            inside,
            outside,
            _turn,
        })
    }

    pub fn open(&self, backend: Backend) -> ([Box<dyn Port>; 2], Cache) {
        self.inside.enter(|| {
            let interfaces = ["port0", "port1"].map(|name| Interface::find(name).unwrap());
            let interfaces = interfaces.each_ref();
            let pool = Pool::with_chunks(CAPACITY, XdpPort::chunks(interfaces).unwrap()).unwrap();
            let ports: [Box<dyn Port>; 2] = match backend {
                Backend::Packet { queues } => interfaces.map(|interface| {
                    let options = PacketOptions {
                        queues,
                        send_buffer: SEND_BUFFER,
                    };
                    Box::new(PacketPort::open_with(interface, options).unwrap()) as _
                }),
                Backend::Xdp => XdpPort::pair(interfaces, &pool, SEND_BUFFER)
                    .unwrap()
                    .map(|port| Box::new(port) as _),
            };
            (ports, pool.cache())
        })
    }

    /// Waits until `peer0` can send again.
    pub fn await_link(&self) {
        let state = || self.outside.run("ip link show peer0");
        eventually("the link is back", || state().contains("state UP"));
    }

    pub fn peers(&self) -> [PacketPort; 2] {
        self.outside
            .enter(|| ["peer0", "peer1"].map(|name| PacketPort::open(name).unwrap()))
    }
}

pub fn send_all(port: &dyn Port, cache: &mut Cache, mut frames: Vec<Frame>) {
    eventually("the port takes every frame", || {
        port.send(0, cache, &mut frames).unwrap();
        frames.is_empty() && port.is_flushed(0)
    });
}

pub fn send_bytes(port: &dyn Port, cache: &mut Cache, frames: &[Vec<u8>]) {
    let frames = frames
        .iter()
        .map(|bytes| cache.copy(bytes).unwrap())
        .collect();
    send_all(port, cache, frames);
}

/// Exactly `count` frames, from all of a port's queues.
pub fn receive(port: &dyn Port, cache: &mut Cache, count: usize) -> Vec<Frame> {
    let mut frames = Vec::new();
    eventually(&format!("{count} frames arrive"), || {
        for queue in 0..port.queues() {
            while port.receive(queue, cache, &mut frames, 64).unwrap() > 0 {}
        }
        frames.len() >= count
    });
    assert_eq!(frames.len(), count);
    frames
}

pub fn bytes(frames: &[Frame]) -> Vec<Vec<u8>> {
    frames.iter().map(|frame| frame.to_vec()).collect()
}

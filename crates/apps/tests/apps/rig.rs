//! An application between two in-memory ports, polled by hand.

use std::net::SocketAddr;
use std::sync::Arc;

use fairwire_apps::{App, Relay};
use fairwire_buffer::{Capacity, Offload, Pool};
use fairwire_metronome::Queue;
use fairwire_packet::build::Frame;
use fairwire_port::{MemoryPort, Port};

pub struct Rig<A> {
    pub relay: Relay<A>,
    far_ends: Vec<MemoryPort>,
    pool: Pool,
    now: u64,
}

pub fn pool() -> Pool {
    Pool::new(Capacity {
        frames: 4096,
        bytes: 16 << 20,
    })
    .unwrap()
}

pub fn end(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

pub fn udp(src: &str, dst: &str) -> Frame {
    Frame::udp(end(src), end(dst))
}

impl<A: App> Rig<A> {
    pub fn new(app: A) -> Self {
        let (near, far_ends): (Vec<_>, _) =
            (0..2).map(|_| MemoryPort::pair(2, 256).unwrap()).unzip();
        let ports = near
            .into_iter()
            .map(|port| Arc::new(port) as Arc<dyn Port>)
            .collect();
        let pool = pool();
        Self {
            relay: Relay::new(app, ports, &pool),
            far_ends,
            pool,
            now: 0,
        }
    }

    /// What leaves each port after `frame` arrives on one. Time moves on by 1 ns.
    pub fn pass(&mut self, port: usize, frame: &[u8]) -> [Vec<Vec<u8>>; 2] {
        self.pass_offloaded(port, frame, Offload::default())
    }

    pub fn pass_offloaded(
        &mut self,
        port: usize,
        frame: &[u8],
        offload: Offload,
    ) -> [Vec<Vec<u8>>; 2] {
        let cache = &mut self.pool.cache();
        let mut frames = vec![cache.copy(frame).unwrap()];
        frames[0].set_offload(offload);
        self.now += 1;
        let queue = self.now as usize % 2;
        self.far_ends[port].send(queue, cache, &mut frames).unwrap();
        assert_eq!(self.relay.poll(self.now).packets, 1);
        [0, 1].map(|port| {
            self.far_ends[port]
                .receive(0, cache, &mut frames, 256)
                .unwrap();
            frames.drain(..).map(|frame| frame.to_vec()).collect()
        })
    }
}

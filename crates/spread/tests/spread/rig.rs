//! Workers that are stepped by hand, on a clock that only their work moves.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fairwire_spread::{Dispatcher, Options, Policy, Work, Worker, assemble};

/// What every packet costs, in nanoseconds: a turn of the default length holds ten.
pub const COST: u64 = 5000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub flow: u32,
    /// Its place in its flow.
    pub number: u32,
    pub sent: u64,
}

/// Counts each flow's packets in the bundle's state, and returns each with the count before it.
#[derive(Default)]
pub struct Count {
    clock: Arc<AtomicU64>,
    flows: Vec<u32>,
}

impl Work for Count {
    type Packet = Packet;
    type State = HashMap<u32, u32>;
    type Output = (Packet, u32);

    fn flow(packet: &Packet) -> u32 {
        packet.flow
    }

    fn process(&mut self, counts: &mut Self::State, packet: Packet) -> Option<(Packet, u32)> {
        self.clock.fetch_add(COST, Relaxed);
        self.flows.push(packet.flow);
        let count = counts.entry(packet.flow).or_default();
        *count += 1;
        Some((packet, *count - 1))
    }
}

pub fn options(policy: Policy, workers: usize) -> Options {
    Options {
        policy,
        workers,
        ..Options::default()
    }
}

pub struct Rig {
    pub dispatcher: Dispatcher<Count>,
    pub workers: Vec<Worker<Count>>,
    /// How many packets of each flow have been accepted.
    pub sent: HashMap<u32, u32>,
    clock: Arc<AtomicU64>,
}

impl Rig {
    pub fn new(options: Options) -> Self {
        let clock = Arc::<AtomicU64>::default();
        let work = |_| Count {
            clock: clock.clone(),
            flows: Vec::new(),
        };
        let (dispatcher, workers) = assemble(&options, work, |_| HashMap::new()).unwrap();
        Self {
            dispatcher,
            workers,
            sent: HashMap::new(),
            clock,
        }
    }

    pub fn now(&self) -> u64 {
        self.clock.load(Relaxed)
    }

    /// Offers a packet of each of `flows`, and says how many were accepted.
    pub fn send(&mut self, flows: impl IntoIterator<Item = u32>) -> usize {
        let (sent, mut accepted) = (self.now(), 0);
        for flow in flows {
            let count = self.sent.entry(flow).or_default();
            let number = *count;
            if (self.dispatcher.try_send(Packet { flow, number, sent })).is_ok() {
                *count += 1;
                accepted += 1;
            }
        }
        self.dispatcher.flush();
        accepted
    }

    /// Steps a worker, and gives the flow of each packet that it processed.
    pub fn step(&mut self, worker: usize) -> Vec<u32> {
        let worker = &mut self.workers[worker];
        let polled = worker.step(|| self.clock.load(Relaxed));
        let flows = std::mem::take(&mut worker.work().flows);
        assert_eq!(polled.packets, flows.len());
        flows
    }

    /// Steps a worker until it finds nothing to do.
    pub fn drain(&mut self, worker: usize) -> Vec<u32> {
        let steps = std::iter::repeat_with(|| self.step(worker));
        steps.take_while(|f| !f.is_empty()).flatten().collect()
    }

    /// Lets each worker learn what a packet costs.
    pub fn warmed(mut self) -> Self {
        for worker in 0..self.workers.len() {
            self.send([worker as u32; 500]);
            self.drain(worker);
            self.dispatcher.collect(drop);
        }
        self
    }
}

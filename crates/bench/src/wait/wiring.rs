//! The two cables: generator to application, and application back to generator.

use std::sync::Arc;
use std::{fs, io, panic, thread};

use fairwire_buffer::{Capacity, Pool};
use fairwire_metronome::{allowed_cpus, pin};
use fairwire_port::{MemoryPort, PacketPort, Port, veth};
use rustix::thread::{UnshareFlags, gettid, unshare_unsafe};

use crate::Error;

/// The size of the receive ring, as in the paper.
pub const DESCRIPTORS: usize = 4096;
/// 10 Gbit/s of 64-byte frames.
const LINE_RATE: u64 = 14_880_000;
/// The interfaces on veth, in the order that a frame meets them.
pub const VETH: [&str; 4] = ["source", "ingress", "egress", "sink"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Medium {
    /// Rings in memory
    Memory,
    /// AF_PACKET on veth pairs, in a private namespace. It needs root
    Veth,
}

pub struct Wiring {
    pub source: Box<dyn Port>,
    /// The application's ports.
    pub ports: Vec<Arc<dyn Port>>,
    pub sink: Box<dyn Port>,
}

impl Medium {
    /// The highest steady load. On veth, one sender manages little more.
    pub fn full_rate(self) -> u64 {
        match self {
            Self::Memory => LINE_RATE,
            Self::Veth => 300_000,
        }
    }

    /// Loads from idle to full.
    pub fn rates(self) -> Vec<u64> {
        let steps = [0, 1000, 10_000, 30_000, 100_000, 1_000_000, 5_000_000];
        let below = steps.into_iter().filter(|&rate| rate < self.full_rate());
        below.chain([self.full_rate()]).collect()
    }

    /// Makes the cables. Call it [`apart`], as on veth it moves the thread to a new namespace.
    pub fn wire(self, descriptors: usize) -> Result<Wiring, Error> {
        if self == Self::Memory {
            let (source, ingress) = MemoryPort::pair(1, descriptors)?;
            // Only the receive ring is under test, so the way back has room for all that it holds.
            let (egress, sink) = MemoryPort::pair(1, 2 * descriptors)?;
            return Ok(Wiring::new([source, ingress, egress, sink]));
        }
        make_veth()?;
        let [source, ingress, egress, sink] = VETH.map(PacketPort::open);
        Ok(Wiring::new([source?, ingress?, egress?, sink?]))
    }
}

impl Wiring {
    fn new<P: Port + 'static>([source, ingress, egress, sink]: [P; 4]) -> Self {
        Self {
            source: Box::new(source),
            ports: vec![Arc::new(ingress), Arc::new(egress)],
            sink: Box::new(sink),
        }
    }
}

pub fn pool() -> Result<Pool, Error> {
    Ok(Pool::new(Capacity {
        frames: 4 * DESCRIPTORS as u32,
        bytes: 16 << 20,
    })?)
}

/// Runs `work` on a thread of its own, whose pinning and namespace end with it.
pub fn apart<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// The generator's CPU, and the others.
pub fn split_cpus() -> Result<(usize, Vec<usize>), Error> {
    match &allowed_cpus()?[..] {
        [first, rest @ ..] if !rest.is_empty() => Ok((*first, rest.to_vec())),
        _ => Err("this measurement needs two CPUs, and the process may use only one".into()),
    }
}

/// Pins the calling thread to the generator's CPU.
pub fn become_generator() -> io::Result<()> {
    pin(&allowed_cpus()?[..1])
}

/// Moves the calling thread to a new network namespace that holds the [`VETH`] pairs.
#[allow(unsafe_code)]
pub fn make_veth() -> Result<(), Error> {
    // SAFETY: only unsharing the table of descriptors can break what other threads assume.
    unsafe { unshare_unsafe(UnshareFlags::NEWNET) }
        .map_err(|errno| format!("can't make a network namespace ({errno}): run as root"))?;
    // IPv6 would send frames of its own. A kernel that lacks it lacks this file too.
    let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    for (index, [near, far]) in (100..).step_by(100).zip(VETH.as_chunks().0) {
        veth::add(near, index, far, gettid().as_raw_pid() as u32)?;
    }
    Ok(VETH.into_iter().try_for_each(veth::set_up)?)
}

//! Frames go through the daemon's relay to a port that only counts them. A thread's come in by a
//! port in memory, as it can write into the daemon's pool. A process's are copied there.

use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use fairwire_buffer::{Cache, Frame};
use fairwire_client::{FrameError, Frames, Options};
use fairwire_config::Config;
use fairwire_daemon::live::{Shaper, pool};
use fairwire_packet::build;
use fairwire_port::{Losses, MemoryPort, Port};

use super::{Args, CLASS, LEN, PATIENCE, POPULATION, in_process};
use crate::meter::Meter;
use crate::workload::BURST;
use crate::{Error, cores};

#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicU64);

impl Port for Counter {
    fn queues(&self) -> usize {
        1
    }

    fn descriptors(&self) -> usize {
        POPULATION
    }

    fn receive(&self, _: usize, _: &mut Cache, _: &mut Vec<Frame>, _: usize) -> io::Result<usize> {
        Ok(0)
    }

    fn send(&self, _: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let count = frames.len();
        frames.drain(..).for_each(|frame| cache.free(frame));
        self.0.store(self.0.load(Relaxed) + count as u64, Relaxed);
        Ok(count)
    }

    fn wake_fd(&self, _: usize) -> Option<BorrowedFd<'_>> {
        None
    }

    fn arm(&self, _: usize) -> bool {
        true
    }

    fn losses(&self) -> Losses {
        Losses::default()
    }
}

fn frame() -> Vec<u8> {
    let datagram = build::Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into());
    datagram.payload(&[0; LEN - 42]).build()
}

pub fn measure(args: &Args, config: &Config, socket: &Path, _: usize) -> Result<f64, Error> {
    let (pool, counter) = (pool(config, 0)?, Arc::new(Counter::default()));
    let (near, far) = MemoryPort::pair(1, 2 * POPULATION)?;
    let shaper = Shaper::over(config, [counter.clone(), Arc::new(near)], &pool)?;
    let mpps = match args.thread {
        true => cores::on_one(|| feed(args, &far, &mut pool.cache(), &counter))??,
        false => in_process(args, socket)?,
    };
    let totals = shaper.stop(|| true)?;
    match totals
        .classes
        .iter()
        .all(|(.., counters)| counters.drops == 0)
    {
        true => Ok(mpps),
        false => Err("the scheduler dropped a packet".into()),
    }
}

/// A port has no backpressure, so this holds back by itself.
fn feed(
    args: &Args,
    port: &MemoryPort,
    cache: &mut Cache,
    counter: &Counter,
) -> Result<f64, Error> {
    let (bytes, mut frames) = (frame(), Vec::new());
    let (mut meter, mut sent, mut left) = (Meter::start(args.seconds), 0, 0);
    while meter.running(sent) {
        if sent - left >= POPULATION as u64 {
            let start = Instant::now();
            while sent - left > POPULATION as u64 / 2 && start.elapsed() < PATIENCE {
                left = counter.0.load(Relaxed);
            }
        }
        frames.extend((0..BURST).map_while(|_| cache.copy(&bytes)));
        sent += port.send(0, cache, &mut frames)? as u64;
        if !frames.is_empty() {
            return Err("packets were lost".into());
        }
    }
    Ok(meter.mpps())
}

pub fn client(args: &Args, socket: &Path) -> Result<f64, Error> {
    let options = Options::new(CLASS).socket(socket).capacity(POPULATION / 2);
    let (mut client, frame) = (Frames::connect(&options)?, frame());
    let (mut meter, mut sent) = (Meter::start(args.seconds), 0);
    while meter.running(sent) {
        match client.send(&frame) {
            Err(FrameError::Full) => client.wait(PATIENCE)?,
            outcome => sent += outcome?.accepted as u64,
        }
    }
    Ok(meter.mpps())
}

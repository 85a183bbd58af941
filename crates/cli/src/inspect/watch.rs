//! Frames from an interface. Nothing here can slow the traffic: what finds no room is counted.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context;
use fairwire_buffer::{Capacity, MAX_FRAME, Pool};
use fairwire_daemon::crew::Crew;
use fairwire_port::{PacketPort, Port};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::survey::Survey;

const BURST: usize = 64;
const PRINT_EVERY: Duration = Duration::from_secs(5);
/// The longest that a signal or the time limit goes unnoticed on a silent interface.
const LONGEST_WAIT: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

pub fn run(name: &str, limit: Option<Duration>, survey: &mut Survey) -> anyhow::Result<()> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stop))?;
    }
    let port = PacketPort::watch(name)?;
    let pool = Pool::new(Capacity {
        frames: BURST as u32,
        bytes: (BURST * MAX_FRAME) as u64,
    })?;
    let (mut cache, mut frames) = (pool.cache(), Vec::with_capacity(BURST));
    tracing::info!("watching {name}: a flow is printed when it ends, and the rest on Ctrl-C");

    let (start, mut next_print) = (Instant::now(), PRINT_EVERY);
    // Once stopped, what the ring holds is still read, but no more than that under a flood.
    let mut last_bursts = port.descriptors() / BURST;
    while last_bursts > 0 {
        let elapsed = start.elapsed();
        let now = elapsed.as_nanos() as u64;
        let is_over = stop.load(Ordering::Relaxed) || limit.is_some_and(|limit| elapsed >= limit);
        let received = port.receive(0, &mut cache, &mut frames, BURST);
        let count = received.with_context(|| format!("cannot receive from {name}"))?;
        for frame in frames.drain(..) {
            survey.add(now, &frame, frame.len() as u32, Crew::offer);
            cache.free(frame);
        }
        survey.flush();
        if elapsed >= next_print || survey.has_page() {
            next_print = elapsed + PRINT_EVERY;
            survey.expire(now);
            survey.print()?;
        }
        if is_over {
            last_bursts -= 1;
        } else if count < BURST {
            wait(&port)?;
        }
    }
    let lost = port.losses().receive;
    if lost > 0 {
        tracing::warn!("{lost} frames came too fast to be seen");
    }
    Ok(())
}

fn wait(port: &PacketPort) -> Result<(), Errno> {
    let Some(socket) = port.wake_fd(0).filter(|_| port.arm(0)) else {
        return Ok(());
    };
    match poll(
        &mut [PollFd::new(&socket, PollFlags::IN)],
        Some(&LONGEST_WAIT),
    ) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error),
    }
}

//! The roll call that stands behind the service manager's watchdog.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use fairwire_buffer::{Cache, Frame};
use fairwire_config::Config;
use fairwire_daemon::live::{self, Shaper};
use fairwire_port::{Losses, MemoryPort, Port};
use fairwire_testbed::eventually;

/// A port that hangs whoever receives, while its gate is held.
struct Gated {
    port: MemoryPort,
    gate: Mutex<()>,
    is_entered: AtomicBool,
}

impl Port for Gated {
    fn queues(&self) -> usize {
        self.port.queues()
    }

    fn descriptors(&self) -> usize {
        self.port.descriptors()
    }

    fn receive(&self, _: usize, _: &mut Cache, _: &mut Vec<Frame>, _: usize) -> io::Result<usize> {
        self.is_entered.store(self.gate.try_lock().is_err(), SeqCst);
        drop(self.is_entered.load(SeqCst).then(|| self.gate.lock()));
        Ok(0)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        self.port.send(queue, cache, frames)
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        self.port.wake_fd(queue)
    }

    fn arm(&self, queue: usize) -> bool {
        self.port.arm(queue)
    }

    fn losses(&self) -> Losses {
        self.port.losses()
    }
}

#[test]
fn an_idle_relay_answers_and_a_hung_one_does_not() {
    let config = Config::parse("[link]\nrate = '1gbit'\nthreads = 2").unwrap();
    let (port, other) = MemoryPort::pair(1, 64).unwrap();
    let gated = Arc::new(Gated {
        port,
        gate: Mutex::default(),
        is_entered: AtomicBool::default(),
    });
    let pool = live::pool(&config, 0).unwrap();
    let shaper = Shaper::over(&config, [gated.clone(), Arc::new(other)], &pool).unwrap();
    let mut relays = shaper.roll_call();
    (0..3).for_each(|_| eventually("the relays answer", || relays.is_answered()));

    let gate = gated.gate.lock().unwrap();
    eventually("a relay hangs", || {
        relays.is_answered();
        gated.is_entered.load(SeqCst)
    });
    // It may have answered one call on its way in.
    let answers = (0..20).filter(|_| {
        sleep(Duration::from_millis(2));
        relays.is_answered()
    });
    assert!(answers.count() <= 1);
    drop(gate);
    (0..3).for_each(|_| eventually("the relays answer again", || relays.is_answered()));
}

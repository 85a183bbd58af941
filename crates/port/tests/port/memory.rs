//! The in-memory port.

use std::thread;

use fairwire_buffer::Pool;
use fairwire_port::{MemoryPort, Port};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::cables::{CAPACITY, bytes};

#[test]
fn a_full_ring_refuses_the_rest_in_order() {
    let mut cache = Pool::new(CAPACITY).unwrap().cache();
    let (near, far) = MemoryPort::pair(2, 4).unwrap();
    let mut frames: Vec<_> = (0..6)
        .map(|serial| cache.copy(&[serial]).unwrap())
        .collect();
    assert_eq!(near.send(1, &mut cache, &mut frames).unwrap(), 4);
    assert_eq!(bytes(&frames), [[4], [5]]);
    frames.clear();
    assert_eq!(far.receive(0, &mut cache, &mut frames, 8).unwrap(), 0);
    assert_eq!(near.receive(1, &mut cache, &mut frames, 8).unwrap(), 0);
    assert_eq!(far.receive(1, &mut cache, &mut frames, 3).unwrap(), 3);
    assert_eq!(far.receive(1, &mut cache, &mut frames, 3).unwrap(), 1);
    assert_eq!(bytes(&frames), [[0], [1], [2], [3]]);
}

#[test]
fn no_wake_up_is_lost() {
    let pool = Pool::new(CAPACITY).unwrap();
    let (near, far) = MemoryPort::pair(1, 4).unwrap();
    let echo = |port: &MemoryPort, mut frames: Vec<_>| {
        let mut cache = pool.cache();
        for _ in 0..2_000 {
            port.send(0, &mut cache, &mut frames).unwrap();
            while port.receive(0, &mut cache, &mut frames, 1).unwrap() == 0 {
                let mut fds = [PollFd::from_borrowed_fd(
                    port.wake_fd(0).unwrap(),
                    PollFlags::IN,
                )];
                let patience = Timespec {
                    tv_sec: 120,
                    tv_nsec: 0,
                };
                assert!(!port.arm(0) || poll(&mut fds, Some(&patience)) != Ok(0));
            }
        }
        port.send(0, &mut cache, &mut frames).unwrap();
    };
    thread::scope(|scope| {
        scope.spawn(|| echo(&near, vec![pool.cache().alloc(60).unwrap()]));
        echo(&far, Vec::new());
    });
}

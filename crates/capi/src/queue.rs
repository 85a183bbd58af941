//! A queue that C polls.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use fairwire_metronome::{Polled, Queue};

use crate::pointer::{array, given};
use crate::scheduler::FAIRWIRE_NEVER;
use crate::status::Failure;

/// Anything that can be polled. A runner's threads call its functions, one thread at a time, and
/// each sees all that the last one did. None of them may block, or stop the runner.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct fairwire_queue {
    /// Passed to each function.
    pub context: *mut c_void,
    /// Handles one burst of what is waiting, and whatever is due by `now`. Returns how many
    /// packets had arrived. It is required.
    pub poll: Option<unsafe extern "C" fn(context: *mut c_void, now: u64) -> usize>,
    /// The most that `poll` takes at once: fewer means that the queue is drained. It is required.
    pub burst: usize,
    /// When the queue needs a poll even if nothing arrives, or FAIRWIRE_NEVER.
    pub deadline: Option<unsafe extern "C" fn(context: *mut c_void) -> u64>,
    /// How many packets can wait before one is lost, so that sleeps end in time.
    pub capacity: usize,
    /// The most packets that can arrive in a second, such as a card's line rate.
    pub peak_rate: u64,
    /// Descriptors of which one is readable while packets wait. The runner duplicates them. A queue
    /// with none is never blocked on, only polled between sleeps.
    pub wakers: *const c_int,
    /// How many there are.
    pub waker_count: usize,
    /// Called before each block on the wakers, to ask for a wake-up or clear an old one. Returns
    /// false if packets are already waiting.
    pub arm: Option<unsafe extern "C" fn(context: *mut c_void) -> bool>,
}

pub(crate) struct Foreign {
    queue: fairwire_queue,
    poll: unsafe extern "C" fn(*mut c_void, u64) -> usize,
    wakers: Vec<OwnedFd>,
}

// SAFETY: whoever gives a queue to a runner agrees that its threads call it.
unsafe impl Send for Foreign {}

impl Foreign {
    /// The queue's `wakers` must be NULL or valid, and its functions callable with its context.
    pub unsafe fn new(index: usize, queue: &fairwire_queue) -> Result<Self, Failure> {
        let invalid = |why: &str| Failure::invalid(format_args!("queue {index}: {why}"));
        let (Some(poll), 1..) = (queue.poll, queue.burst) else {
            return Err(invalid("it needs `poll` and `burst`"));
        };
        let duplicate = |&waker: &c_int| match waker {
            // SAFETY: it is not -1, and the kernel refuses to duplicate one that is closed.
            0.. => (unsafe { BorrowedFd::borrow_raw(waker) }.try_clone_to_owned())
                .map_err(|error| invalid(&format!("waker {waker}: {error}"))),
            _ => Err(invalid(&format!("waker {waker} is not a descriptor"))),
        };
        // SAFETY: the caller's promise.
        let wakers = unsafe { array(queue.wakers, queue.waker_count, "wakers") }?;
        Ok(Self {
            queue: *queue,
            poll,
            wakers: wakers.iter().map(duplicate).collect::<Result<_, _>>()?,
        })
    }
}

impl Queue for Foreign {
    fn poll(&mut self, now: u64) -> Polled {
        // SAFETY: promised to `new`.
        let packets = unsafe { (self.poll)(self.queue.context, now) };
        // So that a callback that returns an error such as -1 neither spins nor overflows a count.
        let failed = packets > isize::MAX as usize;
        Polled::burst(if failed { 0 } else { packets }, self.queue.burst)
    }

    fn deadline(&self) -> Option<u64> {
        // SAFETY: promised to `new`.
        let deadline = unsafe { self.queue.deadline?(self.queue.context) };
        (deadline != FAIRWIRE_NEVER).then_some(deadline)
    }

    fn capacity(&self) -> Option<usize> {
        given(self.queue.capacity)
    }

    fn peak_rate(&self) -> Option<u64> {
        given(self.queue.peak_rate)
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        self.wakers.iter().map(AsFd::as_fd).collect()
    }

    fn arm(&mut self) -> bool {
        // SAFETY: promised to `new`.
        (self.queue.arm).is_none_or(|arm| unsafe { arm(self.queue.context) })
    }
}

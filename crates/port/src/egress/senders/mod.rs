//! Slowing down the sockets that send faster than their classes drain.
//!
//! A frame counts against its socket's buffer until it enters the TAP, so a socket blocks only
//! behind a queue of the TAP that is not being read. Queue zero is always read. A socket that runs
//! up a backlog is given a *pen*: a queue to itself, read only while fewer than a window of its
//! frames wait in the classes. The window shrinks by each frame that its class drops, so it settles
//! at what the class is willing to hold.
//!
//! Frames are numbered as they are read. A gap in the numbers that leave is a drop. A number out of
//! order shows a socket that feeds several queues, which is not held back: that would hold them all
//! to the pace of the slowest.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// About what a socket's default buffer holds, and more than the daemon sends at a time.
const WIDEST: u16 = 128;
const NARROWEST: u16 = 4;

/// The window widens by one for this many frames that leave.
const WIDEN_EVERY: u16 = 128;

/// After this many frames in order, a socket counts as feeding one queue again.
const IN_ORDER: u16 = 1024;

/// How long to wait for frames that may have been dropped unseen, in nanoseconds.
const STALL: u64 = 100_000_000;
/// How long to wait for those that were put in queue zero, before others may overtake them.
const ORDER: u64 = 400_000_000;
/// How long a pen stays with a socket that sends nothing.
const IDLE: u64 = 1_000_000_000;

const SENDER_BITS: u32 = 12;

/// A socket's place in the table, as the BPF program finds it.
fn index(socket: u32) -> usize {
    (socket.wrapping_mul(0x9e37_79b9) >> (u32::BITS - SENDER_BITS)) as usize
}

#[derive(Clone, Copy, Default)]
struct Sender {
    socket: u32,
    /// The numbers of the last frame that was read, and of the latest that left.
    read: u16,
    left: u16,
    window: u16,
    /// How many more frames must leave in order.
    disorder: u16,
    /// Its frames that came by queue zero, to compare with the program's count.
    unsteered: u32,
    is_penned: bool,
}

impl Sender {
    fn is_full(&self) -> bool {
        self.disorder == 0 && self.waiting() >= self.window
    }

    fn waiting(&self) -> u16 {
        self.read.wrapping_sub(self.left)
    }
}

#[derive(Clone, Copy)]
struct Pen {
    sender: usize,
    /// False while older frames of the socket are in queue zero.
    is_open: bool,
    last_read: u64,
}

/// `W` is the array `senders` of `bpf/egress.c`: two words for each.
pub(super) struct Senders<W> {
    words: W,
    table: Box<[Sender]>,
    /// By queue. The first is never used.
    pens: Box<[Option<Pen>]>,
    free: Vec<usize>,
}

impl<W: Deref<Target = [AtomicU64]>> Senders<W> {
    pub fn new(words: W, queues: usize) -> Self {
        Self {
            table: vec![Sender::default(); 1 << SENDER_BITS].into(),
            words,
            pens: vec![None; queues].into(),
            free: (1..queues).rev().collect(),
        }
    }

    /// Notes a frame of `socket` from `queue`. The result is for [`leave`](Self::leave).
    #[inline]
    pub fn enter(&mut self, socket: u32, queue: usize, now: u64) -> u32 {
        if let Some(pen) = &mut self.pens[queue] {
            pen.last_read = now;
        }
        let index = index(socket);
        let entry = &mut self.table[index];
        entry.unsteered = entry.unsteered.wrapping_add((queue == 0).into());
        if entry.socket != socket {
            if entry.is_penned {
                return 0;
            }
            (entry.socket, entry.left, entry.disorder) = (socket, entry.read, 0);
        }
        entry.read = entry.read.wrapping_add(1);
        if !entry.is_penned {
            entry.window = WIDEST;
            if entry.is_full()
                && let Some(queue) = self.free.pop()
            {
                entry.is_penned = true;
                self.words[2 * index].store(u64::from(socket) << 32 | queue as u64, Relaxed);
                self.pens[queue] = Some(Pen {
                    sender: index,
                    is_open: false,
                    last_read: now,
                });
            }
        }
        (index as u32 + 1) << 16 | u32::from(entry.read)
    }

    /// Notes that a frame, or a piece of it, has left.
    #[inline]
    pub fn leave(&mut self, ticket: u32) {
        let Some(entry) = self.table.get_mut((ticket as usize >> 16).wrapping_sub(1)) else {
            return;
        };
        let number = ticket as u16;
        match number.wrapping_sub(entry.left) {
            0 => {}
            step if step <= entry.waiting() => {
                let widened = entry.window + u16::from(number.is_multiple_of(WIDEN_EVERY));
                entry.window = widened.saturating_sub(step - 1).clamp(NARROWEST, WIDEST);
                entry.disorder = entry.disorder.saturating_sub(1);
                entry.left = number;
            }
            _ => (entry.disorder, entry.window) = (IN_ORDER, WIDEST),
        }
    }

    /// How many frames to read from `queue` now.
    #[inline]
    pub fn room(&mut self, queue: usize, now: u64) -> usize {
        let Some(pen) = &mut self.pens[queue] else {
            return usize::MAX;
        };
        let entry = &mut self.table[pen.sender];
        let waited = now.saturating_sub(pen.last_read);
        if !pen.is_open {
            let unsteered = self.words[2 * pen.sender + 1].load(Relaxed) as u32;
            if unsteered.wrapping_sub(entry.unsteered).cast_signed() > 0 && waited <= ORDER {
                return 0;
            }
            (pen.is_open, entry.unsteered) = (true, unsteered);
        }
        match entry.disorder {
            0 if entry.is_full() => (waited > STALL).into(),
            0 => (entry.window - entry.waiting()).into(),
            _ => usize::MAX,
        }
    }

    /// Frees the pen of an empty `queue`, if it has long been unused.
    pub fn tidy(&mut self, queue: usize, now: u64) {
        if let Some(pen) = self.pens[queue].take_if(|pen| now > pen.last_read + IDLE) {
            self.words[2 * pen.sender].store(0, Relaxed);
            let entry = &mut self.table[pen.sender];
            (entry.is_penned, entry.left) = (false, entry.read);
            self.free.push(queue);
        }
    }
}

#[cfg(test)]
mod tests;

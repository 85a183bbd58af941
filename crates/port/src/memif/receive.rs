//! The receiving side of one ring.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use fairwire_buffer::{Cache, Frame};

use super::channel::{Channel, Fault};
use super::handshake::Track;
use super::window::Window;
use super::{LONGEST_FRAME, MISCOUNTED, OUT_OF_BOUNDS};
use crate::port::SHORTEST_FRAME;

pub(super) struct Receiver {
    pub track: Track,
    pub channel: Arc<Channel>,
    /// The peer has been given back the slots before this.
    returned: u16,
    /// The filled slots.
    window: Window,
    is_armed: bool,
    /// The parts of a frame that spans slots.
    gathered: Vec<u8>,
}

impl Receiver {
    /// It starts armed, for a thread that has been blocked since before the peer came.
    pub fn new(track: Track, channel: Arc<Channel>) -> Self {
        track.ring.ask_for_waking(true);
        let mut receiver = Self {
            returned: track.ring.slots().wrapping_neg(),
            track,
            channel,
            window: Window::default(),
            is_armed: true,
            gathered: Vec::new(),
        };
        receiver.give_back();
        receiver
    }

    pub fn is_empty(&self) -> bool {
        self.window.cursor == self.track.ring.theirs()
    }

    pub fn unread(&self) -> u64 {
        let unread = self.track.ring.theirs().wrapping_sub(self.window.cursor);
        unread.min(self.track.ring.slots()).into()
    }

    /// Whether frames wait that a wake-up should have been sent for.
    pub fn is_overdue(&self) -> bool {
        self.is_armed && !self.is_empty()
    }

    pub fn arm(&mut self) {
        self.is_armed = true;
        self.track.ring.ask_for_waking(true);
        // Pairs with the sender's fence: it sees the flag, or this side sees its frames.
        fence(Ordering::SeqCst);
    }

    /// Takes up to `max` frames, and adds those that cannot be handed on to `lost`.
    pub fn receive(
        &mut self,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
        lost: &mut u64,
    ) -> Result<(), Fault> {
        if usize::from(self.window.len()) < max {
            self.look()?;
            if self.window.len() == 0 {
                return Ok(());
            }
        }
        if self.is_armed {
            self.is_armed = false;
            self.track.ring.ask_for_waking(false);
        }
        let mut left = max;
        loop {
            left -= self.receive_whole(cache, frames, left);
            if left == 0 || self.window.len() == 0 {
                break;
            }
            match self.gather(cache)? {
                Some(frame) => frames.push(frame),
                None => *lost += 1,
            }
            left -= 1;
        }
        let held = self.window.cursor.wrapping_sub(self.returned);
        if self.window.len() == 0 || held >= self.track.ring.slots() / 8 {
            self.give_back();
        }
        Ok(())
    }

    fn look(&mut self) -> Result<(), Fault> {
        let limit = self.track.ring.theirs();
        let most = self.returned.wrapping_add(self.track.ring.slots());
        if limit.wrapping_sub(self.window.limit) > most.wrapping_sub(self.window.limit) {
            return Err(MISCOUNTED);
        }
        self.window.limit = limit;
        Ok(())
    }

    /// Takes up to `max` frames while each is in one good buffer, and returns how many.
    #[inline(never)]
    fn receive_whole(&mut self, cache: &mut Cache, frames: &mut Vec<Frame>, max: usize) -> usize {
        let (ring, mut window) = (&self.track.ring, self.window);
        window.prime(ring, false);
        for _ in 0..max.min(window.len().into()) {
            let descriptor = ring.descriptor(window.cursor);
            let len = descriptor.len as usize;
            if descriptor.is_chained || !(SHORTEST_FRAME..=LONGEST_FRAME).contains(&len) {
                break;
            }
            let Some(mut frame) = cache.alloc(len) else {
                break;
            };
            if ring.read(descriptor, &mut frame).is_none() {
                break;
            }
            frames.push(frame);
            window.step(ring, false);
        }
        let taken = window.cursor.wrapping_sub(self.window.cursor);
        self.window = window;
        taken.into()
    }

    /// The frame at the cursor, if it is of a length that frames have, and the pool has room.
    #[cold]
    fn gather(&mut self, cache: &mut Cache) -> Result<Option<Frame>, Fault> {
        let mut len = 0usize;
        loop {
            let part = self.track.ring.descriptor(self.window.cursor);
            self.window.step(&self.track.ring, false);
            let start = len;
            len = len.saturating_add(part.len as usize);
            if len <= LONGEST_FRAME {
                self.gathered.resize(len, 0);
                (self.track.ring.read(part, &mut self.gathered[start..])).ok_or(OUT_OF_BOUNDS)?;
            }
            if !part.is_chained {
                let is_frame = (SHORTEST_FRAME..=LONGEST_FRAME).contains(&len);
                return Ok(is_frame.then(|| cache.copy(&self.gathered)).flatten());
            }
            if self.window.len() == 0 {
                return Err("a frame's last buffer is missing");
            }
        }
    }

    /// A server says how far it has read. A client offers the same buffers again, empty.
    fn give_back(&mut self) {
        let ring = &self.track.ring;
        while self.returned != self.window.cursor
            && let Some(empty) = self.track.own_buffer(self.returned)
        {
            ring.describe(self.returned, empty);
            self.returned = self.returned.wrapping_add(1);
        }
        self.returned = self.window.cursor;
        let offered = self.track.buffers.map_or(0, |_| ring.slots());
        ring.publish(self.window.cursor.wrapping_add(offered));
    }
}

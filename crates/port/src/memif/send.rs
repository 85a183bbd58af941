//! The sending side of one ring.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use fairwire_buffer::Frame;

use super::channel::{Channel, Fault};
use super::handshake::Track;
use super::memory::Descriptor;
use super::window::{AHEAD, Window};
use super::{LONGEST_FRAME, MISCOUNTED, OUT_OF_BOUNDS};

pub(super) struct Sender {
    track: Track,
    pub channel: Arc<Channel>,
    /// The empty slots.
    window: Window,
}

enum Outcome {
    Sent,
    NoRoom,
    TooLong,
}

impl Sender {
    pub fn new(track: Track, channel: Arc<Channel>) -> Self {
        Self {
            track,
            channel,
            window: Window::default(),
        }
    }

    /// Sends frames from the front, or adds them to `lost`, and returns how many.
    pub fn send(&mut self, frames: &[Frame], lost: &mut u64) -> Result<usize, Fault> {
        let (start, mut taken) = (self.window.cursor, 0);
        if usize::from(self.window.len()) < frames.len() + usize::from(AHEAD) {
            self.look()?;
        }
        loop {
            taken += self.send_whole(&frames[taken..])?;
            let Some(long) = frames.get(taken).filter(|_| self.window.len() > 0) else {
                break;
            };
            match self.scatter(long)? {
                Outcome::Sent => {}
                Outcome::NoRoom => break,
                Outcome::TooLong => *lost += 1,
            }
            taken += 1;
        }
        if self.window.cursor != start {
            self.track.ring.publish(self.window.cursor);
            // Pairs with the receiver's fence: it sees the frames, or this side sees its flag.
            fence(Ordering::SeqCst);
            if self.track.ring.wants_waking() {
                self.track.bell.ring();
            }
        }
        Ok(taken)
    }

    /// Sends frames from the front while each has a buffer that holds it, and returns how many.
    #[inline(never)]
    fn send_whole(&mut self, frames: &[Frame]) -> Result<usize, Fault> {
        let (ring, mut window) = (&self.track.ring, self.window);
        window.prime(ring, true);
        for frame in &frames[..frames.len().min(window.len().into())] {
            let buffer = self.buffer(window.cursor);
            if frame.len() > LONGEST_FRAME.min(buffer.len as usize) {
                break;
            }
            self.fill(window.cursor, buffer, frame, false)?;
            window.step(ring, true);
        }
        let sent = window.cursor.wrapping_sub(self.window.cursor);
        self.window = window;
        Ok(sent.into())
    }

    fn look(&mut self) -> Result<(), Fault> {
        let ring = &self.track.ring;
        // A client may run a ringful ahead of the server; a server has what it was offered.
        let lead = self.track.buffers.map_or(0, |_| ring.slots());
        let limit = ring.theirs().wrapping_add(lead);
        if !(self.window.len()..=ring.slots()).contains(&limit.wrapping_sub(self.window.cursor)) {
            return Err(MISCOUNTED);
        }
        self.window.limit = limit;
        Ok(())
    }

    #[inline]
    fn buffer(&self, count: u16) -> Descriptor {
        (self.track.own_buffer(count)).unwrap_or_else(|| self.track.ring.descriptor(count))
    }

    #[inline]
    fn fill(&self, count: u16, buffer: Descriptor, part: &[u8], more: bool) -> Result<(), Fault> {
        let ring = &self.track.ring;
        ring.write(buffer, part).ok_or(OUT_OF_BOUNDS)?;
        let filled = Descriptor {
            is_chained: more,
            len: part.len() as u32,
            ..buffer
        };
        ring.describe(count, filled);
        Ok(())
    }

    /// Spreads a frame over several slots. The peer sees none of them unless all are filled.
    #[cold]
    fn scatter(&mut self, mut rest: &[u8]) -> Result<Outcome, Fault> {
        if rest.len() > LONGEST_FRAME {
            return Ok(Outcome::TooLong);
        }
        self.look()?;
        for used in 0..self.window.len() {
            let count = self.window.cursor.wrapping_add(used);
            let buffer = self.buffer(count);
            if buffer.len == 0 {
                return Err("a buffer has no room");
            }
            let (part, later) = rest.split_at(rest.len().min(buffer.len as usize));
            self.fill(count, buffer, part, !later.is_empty())?;
            rest = later;
            if rest.is_empty() {
                (0..=used).for_each(|_| self.window.step(&self.track.ring, true));
                return Ok(Outcome::Sent);
            }
        }
        Ok(match self.window.len() == self.track.ring.slots() {
            true => Outcome::TooLong,
            false => Outcome::NoRoom,
        })
    }
}

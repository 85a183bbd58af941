//! The sending side of one ring.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use fairwire_buffer::Frame;

use super::channel::{Channel, Fault};
use super::handshake::Track;
use super::memory::Descriptor;
use super::{AHEAD, LONGEST_FRAME, MISCOUNTED, OUT_OF_BOUNDS};

/// Counts of slots wrap. In order: `cursor`, `fetched`, `limit`.
pub(super) struct Sender {
    track: Track,
    pub channel: Arc<Channel>,
    cursor: u16,
    fetched: u16,
    /// Where the empty slots ended when the peer's count was last read.
    limit: u16,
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
            cursor: 0,
            fetched: 0,
            limit: 0,
        }
    }

    /// Sends frames from the front, or adds them to `lost`, and returns how many.
    pub fn send(&mut self, frames: &[Frame], lost: &mut u64) -> Result<usize, Fault> {
        let (start, mut taken) = (self.cursor, 0);
        if usize::from(self.room()) < frames.len() + usize::from(AHEAD) {
            self.look()?;
        }
        for frame in frames {
            if self.room() == 0 {
                break;
            }
            self.fetch_ahead();
            let buffer = self.buffer(self.cursor);
            if frame.len() <= LONGEST_FRAME.min(buffer.len as usize) {
                self.fill(self.cursor, buffer, frame, false)?;
                self.cursor = self.cursor.wrapping_add(1);
            } else {
                match self.scatter(frame)? {
                    Outcome::Sent => {}
                    Outcome::NoRoom => break,
                    Outcome::TooLong => *lost += 1,
                }
            }
            taken += 1;
        }
        if self.cursor != start {
            self.track.ring.publish(self.cursor);
            // Pairs with the receiver's fence: it sees the frames, or this side sees its flag.
            fence(Ordering::SeqCst);
            if self.track.ring.wants_waking() {
                self.track.bell.ring();
            }
        }
        Ok(taken)
    }

    #[inline]
    fn room(&self) -> u16 {
        self.limit.wrapping_sub(self.cursor)
    }

    fn look(&mut self) -> Result<(), Fault> {
        let ring = &self.track.ring;
        // A client may run a ringful ahead of the server; a server has what it was offered.
        let lead = self.track.buffers.map_or(0, |_| ring.slots());
        let limit = ring.theirs().wrapping_add(lead);
        if !(self.room()..=ring.slots()).contains(&limit.wrapping_sub(self.cursor)) {
            return Err(MISCOUNTED);
        }
        self.limit = limit;
        Ok(())
    }

    #[inline]
    fn buffer(&self, count: u16) -> Descriptor {
        (self.track.own_buffer(count)).unwrap_or_else(|| self.track.ring.descriptor(count))
    }

    #[inline]
    fn fetch_ahead(&mut self) {
        let ring = &self.track.ring;
        while self.fetched != self.limit && self.fetched.wrapping_sub(self.cursor) < AHEAD {
            if self.limit.wrapping_sub(self.fetched) > AHEAD {
                ring.fetch_slot(self.fetched.wrapping_add(AHEAD), true);
            }
            ring.fetch_buffer(self.buffer(self.fetched), true);
            self.fetched = self.fetched.wrapping_add(1);
        }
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
        for used in 0..self.room() {
            let count = self.cursor.wrapping_add(used);
            let buffer = self.buffer(count);
            if buffer.len == 0 {
                return Err("a buffer has no room");
            }
            let (part, later) = rest.split_at(rest.len().min(buffer.len as usize));
            self.fill(count, buffer, part, !later.is_empty())?;
            rest = later;
            if rest.is_empty() {
                self.cursor = count.wrapping_add(1);
                self.fetched = self.cursor;
                return Ok(Outcome::Sent);
            }
        }
        Ok(match self.room() == self.track.ring.slots() {
            true => Outcome::TooLong,
            false => Outcome::NoRoom,
        })
    }
}

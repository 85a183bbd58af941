//! The receiving side of one ring.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use fairwire_buffer::{Cache, Frame};

use super::channel::{Channel, Fault};
use super::handshake::Track;
use super::memory::Descriptor;
use super::{AHEAD, LONGEST_FRAME, MISCOUNTED, OUT_OF_BOUNDS};
use crate::port::SHORTEST_FRAME;

/// Counts of slots wrap. In order: `returned`, `cursor`, `fetched`, `limit`.
pub(super) struct Receiver {
    pub track: Track,
    pub channel: Arc<Channel>,
    /// The peer has been given back the slots before this.
    returned: u16,
    cursor: u16,
    fetched: u16,
    /// The peer's count when it was last read, which costs a trip to its core.
    limit: u16,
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
            cursor: 0,
            fetched: 0,
            limit: 0,
            is_armed: true,
            gathered: Vec::new(),
        };
        receiver.give_back();
        receiver
    }

    pub fn is_empty(&self) -> bool {
        self.cursor == self.track.ring.theirs()
    }

    pub fn unread(&self) -> u64 {
        let unread = self.track.ring.theirs().wrapping_sub(self.cursor);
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
        if usize::from(self.limit.wrapping_sub(self.cursor)) < max {
            self.look()?;
            if self.cursor == self.limit {
                return Ok(());
            }
        }
        if self.is_armed {
            self.is_armed = false;
            self.track.ring.ask_for_waking(false);
        }
        for _ in 0..max {
            if self.cursor == self.limit {
                break;
            }
            self.fetch_ahead();
            let descriptor = self.next();
            let frame = match descriptor.len as usize {
                len @ SHORTEST_FRAME..=LONGEST_FRAME if !descriptor.is_chained => {
                    let mut frame = cache.alloc(len);
                    if let Some(frame) = &mut frame {
                        (self.track.ring.read(descriptor, frame)).ok_or(OUT_OF_BOUNDS)?;
                    }
                    frame
                }
                _ => self.gather(descriptor, cache)?,
            };
            match frame {
                Some(frame) => frames.push(frame),
                None => *lost += 1,
            }
        }
        let held = self.cursor.wrapping_sub(self.returned);
        if self.cursor == self.limit || held >= self.track.ring.slots() / 8 {
            self.give_back();
        }
        Ok(())
    }

    fn look(&mut self) -> Result<(), Fault> {
        let limit = self.track.ring.theirs();
        let most = self.returned.wrapping_add(self.track.ring.slots());
        if limit.wrapping_sub(self.limit) > most.wrapping_sub(self.limit) {
            return Err(MISCOUNTED);
        }
        self.limit = limit;
        Ok(())
    }

    #[inline]
    fn next(&mut self) -> Descriptor {
        let descriptor = self.track.ring.descriptor(self.cursor);
        self.cursor = self.cursor.wrapping_add(1);
        descriptor
    }

    #[inline]
    fn fetch_ahead(&mut self) {
        let ring = &self.track.ring;
        while self.fetched != self.limit && self.fetched.wrapping_sub(self.cursor) < AHEAD {
            if self.limit.wrapping_sub(self.fetched) > AHEAD {
                ring.fetch_slot(self.fetched.wrapping_add(AHEAD), false);
            }
            ring.fetch_buffer(ring.descriptor(self.fetched), false);
            self.fetched = self.fetched.wrapping_add(1);
        }
    }

    /// The frame that starts with `part`, if it is of a length that frames have.
    #[cold]
    fn gather(&mut self, mut part: Descriptor, cache: &mut Cache) -> Result<Option<Frame>, Fault> {
        let mut len = 0usize;
        loop {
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
            if self.cursor == self.limit {
                return Err("a frame's last buffer is missing");
            }
            self.fetch_ahead();
            part = self.next();
        }
    }

    /// A server says how far it has read. A client offers the same buffers again, empty.
    fn give_back(&mut self) {
        let ring = &self.track.ring;
        while self.returned != self.cursor
            && let Some(empty) = self.track.own_buffer(self.returned)
        {
            ring.describe(self.returned, empty);
            self.returned = self.returned.wrapping_add(1);
        }
        self.returned = self.cursor;
        let offered = self.track.buffers.map_or(0, |_| ring.slots());
        ring.publish(self.cursor.wrapping_add(offered));
    }
}

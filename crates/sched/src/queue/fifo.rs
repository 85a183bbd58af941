//! A list of packets in the pool, oldest first.

use std::num::NonZeroU32;

use super::END;
use super::pool::{CHUNK, Pool, Size};
use crate::ClassId;

/// A position is a chunk's index times this, plus a slot, or plus [`CHUNK`] for past its end.
const STRIDE: u32 = CHUNK + 1;

#[derive(Clone, Copy)]
pub(crate) struct Fifo {
    pub size: Size,
    /// The first packet, and the position after the last. An empty list is past every end.
    head: u32,
    tail: u32,
}

impl Default for Fifo {
    fn default() -> Self {
        Self {
            size: Size::default(),
            head: END,
            tail: END,
        }
    }
}

impl Fifo {
    /// The pool must have room, and `len` must not be 0. Returns whether the list was empty.
    #[inline(always)]
    pub fn push<T>(&mut self, pool: &mut Pool<T>, item: T, class: ClassId, len: u32) -> bool {
        let packet = NonZeroU32::new(len).map(|len| (item, len));
        let (tail, slot) = (self.tail, self.tail % STRIDE);
        self.size.add(len);
        pool.fill.add(len);
        if slot < CHUNK {
            self.tail = tail + 1;
            pool.chunks[(tail / STRIDE) as usize].slots[slot as usize] = packet;
            return false;
        }
        let index = pool.allocate();
        let chunk = &mut pool.chunks[index as usize];
        (chunk.class, chunk.slots[0]) = (class, packet);
        self.tail = index * STRIDE + 1;
        if tail == END {
            self.head = index * STRIDE;
        } else {
            pool.chunks[(tail / STRIDE) as usize].next = index;
        }
        tail == END
    }

    /// Passes the oldest packet and its length to `take`, and goes on while `wanted` accepts the
    /// length of the next one. Both also get `state`. Returns the length that was not wanted.
    #[inline(always)]
    pub fn pop_while<T, S>(
        &mut self,
        pool: &mut Pool<T>,
        state: &mut S,
        mut take: impl FnMut(&mut S, T, u32),
        wanted: impl Fn(&S, u32) -> bool,
    ) -> Option<u32> {
        let (mut index, mut slot) = (self.head / STRIDE, self.head % STRIDE);
        let mut chunk = pool.chunks.get_mut(index as usize)?;
        let (mut packets, mut bytes) = (0, 0);
        let next = loop {
            // The slots after a list's last packet are empty.
            let Some(place @ &mut Some((_, len))) = chunk.slots.get_mut(slot as usize) else {
                pool.free.push(index);
                if index == self.tail / STRIDE {
                    (self.head, self.tail) = (END, END);
                    break None;
                }
                (index, slot) = (chunk.next, 0);
                chunk = &mut pool.chunks[index as usize];
                continue;
            };
            if packets > 0 && !wanted(state, len.get()) {
                self.head = index * STRIDE + slot;
                break Some(len.get());
            }
            if let Some((item, _)) = place.take() {
                take(state, item, len.get());
            }
            (slot, packets, bytes) = (slot + 1, packets + 1, bytes + u64::from(len.get()));
        };
        self.size.remove_many(packets, bytes);
        pool.fill.remove_many(packets, bytes);
        next
    }

    /// The oldest packet and its length.
    #[inline(always)]
    pub fn pop<T>(&mut self, pool: &mut Pool<T>) -> Option<(T, u32)> {
        let mut oldest = None;
        self.pop_while(
            pool,
            &mut oldest,
            |oldest, item, len| *oldest = Some((item, len)),
            |_, _| false,
        );
        oldest
    }
}

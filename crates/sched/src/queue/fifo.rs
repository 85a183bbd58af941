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

/// Gives back the chunk of a position. The stack has room for every chunk, and saying so keeps a
/// call to the allocator, and the spills around it, out of the loops.
#[inline(always)]
fn release(free: &mut Vec<u32>, position: u32) {
    assert!(free.len() < free.capacity());
    free.push(position / STRIDE);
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
        let (mut position, tail) = (self.head, self.tail);
        let mut chunk = pool.chunks.get_mut((position / STRIDE) as usize)?;
        let mut taken = Size::default();
        let next = loop {
            let (item, len) = chunk.slots[(position % STRIDE) as usize].take()?;
            take(state, item, len.get());
            taken.add(len.get());
            position += 1;
            if position == tail {
                release(&mut pool.free, position);
                (position, self.tail) = (END, END);
                break None;
            }
            if position % STRIDE == CHUNK {
                release(&mut pool.free, position);
                position = chunk.next * STRIDE;
                chunk = &mut pool.chunks[(position / STRIDE) as usize];
            }
            let next = chunk.slots[(position % STRIDE) as usize].as_ref()?.1.get();
            if !wanted(state, next) {
                break Some(next);
            }
        };
        self.head = position;
        self.size.remove_all(taken);
        pool.fill.remove_all(taken);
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

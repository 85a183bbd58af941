//! A list of packets in the pool, oldest first.

use super::END;
use super::pool::{Label, Pool, Size};
use crate::Packet;

#[derive(Clone, Copy)]
pub(crate) struct Fifo {
    head: u32,
    tail: u32,
    pub size: Size,
}

impl Default for Fifo {
    fn default() -> Self {
        Self {
            head: END,
            tail: END,
            size: Size::default(),
        }
    }
}

impl Fifo {
    /// The pool must have room.
    #[inline]
    pub fn push<H>(&mut self, pool: &mut Pool<H>, packet: Packet<H>, note: u32) {
        let index = pool.store(
            packet.handle,
            packet.len,
            Label {
                class: packet.class,
                note,
            },
        );
        if self.size.packets == 0 {
            self.head = index;
        } else {
            pool.slots[self.tail as usize].next = index;
        }
        self.tail = index;
        self.size.add(packet.len);
    }

    /// The oldest packet and its length.
    #[inline]
    pub fn pop<H>(&mut self, pool: &mut Pool<H>) -> Option<(H, u32)> {
        let (handle, len, next) = pool.take(self.head)?;
        self.head = next;
        self.size.remove(len);
        Some((handle, len))
    }

    #[inline]
    pub fn head_len<H>(&self, pool: &Pool<H>) -> Option<u32> {
        pool.slots.get(self.head as usize).map(|slot| slot.len)
    }

    #[inline]
    pub(super) fn head_note<H>(&self, pool: &Pool<H>) -> Option<u32> {
        pool.labels.get(self.head as usize).map(|label| label.note)
    }
}

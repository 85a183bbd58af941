//! Who pays when the pool is full.

use super::pool::{Pool, Size};
use crate::{Cause, ClassId, Dropped};

/// How many queued packets are drawn to nominate their classes, for each drop.
const DRAWS: usize = 8;

/// The classes' queues, as seen from a full pool.
pub(crate) trait Queues<H> {
    fn size(&self, class: ClassId) -> Size;

    /// Whether the class holds several flows, so that a drop need not hit the packet that came.
    fn separates_flows(&self, class: ClassId) -> bool;

    /// Takes the oldest packet of the longest flow of a class that holds at least two packets.
    fn evict(&mut self, pool: &mut Pool<H>, class: ClassId) -> Option<(H, u32)>;
}

/// Finds the longest queue in constant time, and at no cost until the pool is full.
///
/// A slot drawn at random belongs to a class in proportion to its queue, so a class that hogs the
/// pool is nominated at once. It then stays the candidate until a longer one is seen.
#[derive(Default)]
pub(crate) struct Overflow {
    longest: ClassId,
    draw: u32,
}

impl Overflow {
    /// Drops from queues longer than that of `class` until `len` bytes fit. Returns false if the
    /// packet that came must go instead. It never empties a queue.
    #[cold]
    pub fn make_room<H>(
        &mut self,
        pool: &mut Pool<H>,
        queues: &mut impl Queues<H>,
        (class, len): (ClassId, u32),
        dropped: &mut Vec<Dropped<H>>,
    ) -> bool {
        if u64::from(len) > pool.limits.bytes {
            return false;
        }
        while !pool.has_room(len) {
            let by_bytes = pool.has_slot();
            let length = |size: Size| {
                if by_bytes {
                    size.bytes
                } else {
                    size.packets.into()
                }
            };
            let rank = |class| {
                Some(queues.size(class))
                    .filter(|size| size.packets > 1)
                    .map(length)
            };
            for _ in 0..DRAWS {
                // Steps of the golden ratio cover the pool evenly.
                self.draw = self.draw.wrapping_add(0x9E37_79B9);
                let slot = (u64::from(self.draw) * pool.labels.len() as u64) >> 32;
                let drawn = pool.labels[slot as usize].class;
                if rank(drawn) > rank(self.longest) {
                    self.longest = drawn;
                }
            }

            let mut own = queues.size(class);
            own.add(len);
            let victim = if rank(self.longest) > Some(length(own)) {
                self.longest
            } else if rank(class).is_some() && queues.separates_flows(class) {
                class
            } else {
                return false;
            };
            let Some((handle, len)) = queues.evict(pool, victim) else {
                return false;
            };
            dropped.push(Dropped {
                handle,
                class: victim,
                len,
                cause: Cause::Full,
            });
        }
        true
    }
}

//! Who pays when the pool is full.

use super::pool::{Pool, Size};
use crate::{Cause, ClassId, Dropped};

/// How many chunks are drawn to nominate their classes, for each drop.
const DRAWS: usize = 8;

/// The classes' queues, as seen from a full pool of `T`.
pub(crate) trait Queues<T> {
    type Handle;

    fn pool(&self) -> &Pool<T>;

    fn overflow(&mut self) -> &mut Overflow;

    fn size(&self, class: ClassId) -> Size;

    /// Whether the class holds several flows, so that a drop need not hit the packet that came.
    fn separates_flows(&self, class: ClassId) -> bool;

    /// Takes the oldest packet of the longest flow of a class that holds at least two packets.
    fn evict(&mut self, class: ClassId) -> Option<(Self::Handle, u32)>;
}

/// Finds the longest queue in constant time, and at no cost until the pool is full.
///
/// A chunk drawn at random belongs to a class in proportion to its queue, so a class that hogs the
/// pool is nominated at once. It then stays the candidate until a longer one is seen.
#[derive(Clone, Copy, Default)]
pub(crate) struct Overflow {
    longest: ClassId,
    draw: u32,
}

impl Overflow {
    /// Drops from queues longer than that of `class` until `len` bytes fit. Returns false if the
    /// packet that came must go instead. It never empties a queue.
    #[cold]
    pub fn make_room<T, H>(
        queues: &mut impl Queues<T, Handle = H>,
        (class, len): (ClassId, u32),
        dropped: &mut Vec<Dropped<H>>,
    ) -> bool {
        if u64::from(len) > queues.pool().most_bytes {
            return false;
        }
        while !queues.pool().has_room(len) {
            let mut search = *queues.overflow();
            let by_bytes = queues.pool().has_room(0);
            let length = |size: Size| {
                if by_bytes {
                    size.bytes()
                } else {
                    size.packets().into()
                }
            };
            let rank = |class| {
                Some(queues.size(class))
                    .filter(|size| size.packets() > 1)
                    .map(length)
            };
            // Steps of the golden ratio cover the pool evenly.
            let drawn = (0..DRAWS).filter_map(|_| {
                search.draw = search.draw.wrapping_add(0x9E37_79B9);
                queues.pool().owner(search.draw)
            });
            for nominee in drawn.chain([class]) {
                if rank(nominee) > rank(search.longest) {
                    search.longest = nominee;
                }
            }

            let mut own = queues.size(class);
            own.add(len);
            let victim = if rank(search.longest) > Some(length(own)) {
                Some(search.longest)
            } else {
                rank(class)
                    .filter(|_| queues.separates_flows(class))
                    .map(|_| class)
            };
            *queues.overflow() = search;
            let Some(victim) = victim else { return false };
            let Some((handle, len)) = queues.evict(victim) else {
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

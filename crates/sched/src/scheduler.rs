//! The scheduler that callers hold: a pool, a link clock and a tree.

mod handover;

use crate::flat::Flat;
use crate::hierarchy::Hierarchy;
use crate::pace::Pace;

use crate::{Cause, ClassId, Departure, Dropped, Error, MAX_CLASSES, Nanos, Packet, Tree, Weight};

enum Shape<H> {
    Flat(Box<Flat<H>>),
    Hierarchy(Box<Hierarchy<H>>),
}

/// Runs a [`Tree`] over the caller's packet handles, of type `H`.
///
/// It is fastest with handles of 4 bytes, and fast with 8. Times may start anywhere, and should not go backwards.
pub struct Scheduler<H> {
    link: Pace,
    catch_up: Nanos,
    shape: Shape<H>,
    classes: usize,
    /// Removed classes whose numbers can be used again.
    vacant: Vec<ClassId>,
}

impl<H> Scheduler<H> {
    /// Validates the tree, and starts with every queue empty.
    pub fn new(tree: &Tree) -> Result<Self, Error> {
        tree.validate()?;
        Ok(Self {
            link: Pace::new(tree.rate.bits_per_second()),
            catch_up: tree.catch_up,
            shape: if tree.is_flat() {
                Shape::Flat(Box::new(Flat::new(tree)))
            } else {
                Shape::Hierarchy(Box::new(Hierarchy::new(tree)))
            },
            classes: tree.classes.len(),
            vacant: Vec::new(),
        })
    }

    /// Queues packets that arrived by `now`. Those refused, and older ones that make room for
    /// them, are appended to `dropped`.
    #[inline]
    pub fn enqueue(
        &mut self,
        now: Nanos,
        packets: impl IntoIterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        // The time for which the link had nothing to send is gone.
        self.link
            .idle_until(self.next_departure().map_or(now, |next| next.min(now)));
        self.link.limit_lag(now, self.catch_up);
        let packets = packets.into_iter();
        match &mut self.shape {
            Shape::Flat(flat) => flat.enqueue(packets, dropped),
            Shape::Hierarchy(tree) => {
                tree.enqueue((now, self.link.free_at()), packets, dropped);
            }
        }
    }

    /// Passes to `send` the packets that start to leave by `now`, `max` at most, and returns how
    /// many. What CoDel drops is appended to `dropped`.
    #[inline]
    pub fn dequeue(
        &mut self,
        now: Nanos,
        max: usize,
        dropped: &mut Vec<Dropped<H>>,
        send: impl FnMut(Departure<H>),
    ) -> usize {
        let link = &mut self.link;
        link.limit_lag(now, self.catch_up);
        match &mut self.shape {
            Shape::Flat(flat) => flat.dequeue(link, (now, max), send),
            Shape::Hierarchy(tree) => tree.dequeue(link, (now, max), dropped, send),
        }
    }

    /// When to call [`dequeue`](Self::dequeue) next, or `None` if nothing is queued. It may be
    /// early, but never late.
    #[inline]
    pub fn next_departure(&self) -> Option<Nanos> {
        let held_until = match &self.shape {
            Shape::Flat(_) => None,
            Shape::Hierarchy(tree) => tree.held_until(),
        };
        (!self.is_empty()).then(|| self.link.free_at().max(held_until.unwrap_or_default()))
    }

    /// How many packets are queued.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.shape {
            Shape::Flat(flat) => flat.len(),
            Shape::Hierarchy(tree) => tree.len(),
        }
    }

    /// Whether no packet is queued.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many packets are queued in a class, not counting its children.
    pub fn backlog(&self, class: ClassId) -> u32 {
        self.find(class).unwrap_or(0)
    }

    fn find(&self, class: ClassId) -> Result<u32, Error> {
        let backlog = match &self.shape {
            Shape::Flat(flat) => flat.backlog(class),
            Shape::Hierarchy(tree) => tree.backlog(class),
        };
        backlog.ok_or(Error::Unknown(class))
    }

    /// Adds a FIFO class directly on the link. It may take the number of one that was removed.
    pub fn add_class(&mut self, weight: Weight) -> Result<ClassId, Error> {
        let class = self.vacant.pop().unwrap_or(ClassId(self.classes as u32));
        if class.index() == MAX_CLASSES {
            return Err(Error::TooManyClasses);
        }
        self.classes = self.classes.max(class.index() + 1);
        match &mut self.shape {
            Shape::Flat(flat) => flat.open(class, weight),
            Shape::Hierarchy(tree) => tree.open(class, weight),
        }
        Ok(class)
    }

    /// Changes a class's weight. If it has packets, this may take time in proportion to the number
    /// of its siblings that do too.
    pub fn set_weight(&mut self, class: ClassId, weight: Weight) -> Result<(), Error> {
        self.find(class)?;
        match &mut self.shape {
            Shape::Flat(flat) => flat.set_weight(class, weight),
            Shape::Hierarchy(tree) => tree.weigh(class, Some(weight)),
        }
        Ok(())
    }

    /// Removes a class that has no packets and no children.
    pub fn remove_class(&mut self, class: ClassId) -> Result<(), Error> {
        if self.find(class)? > 0 {
            return Err(Error::InUse(class));
        }
        match &mut self.shape {
            Shape::Flat(flat) => {
                flat.close(class);
                self.vacant.push(class);
            }
            Shape::Hierarchy(tree) if tree.has_children(class) => return Err(Error::InUse(class)),
            Shape::Hierarchy(tree) => {
                tree.close(class);
                self.vacant.extend(tree.is_plain(class).then_some(class));
            }
        }
        Ok(())
    }

    /// Ends the scheduler, and hands back every packet that it holds, in no particular order.
    pub fn drain(self, hand_back: impl FnMut(Dropped<H>)) {
        let dropped = |(handle, class, len)| Dropped {
            handle,
            class,
            len,
            cause: Cause::Drained,
        };
        match self.shape {
            Shape::Flat(flat) => flat.into_packets().map(dropped).for_each(hand_back),
            Shape::Hierarchy(tree) => tree.into_packets().map(dropped).for_each(hand_back),
        }
    }
}

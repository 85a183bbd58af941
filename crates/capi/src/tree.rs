//! C's description of a link and its classes.

use std::ffi::c_char;

use fairwire_sched::{Class, ClassId, MAX_CLASSES, Nanos, Overhead, Queue, Rate, Tree, Weight};

use crate::pointer::{array, choice, given};
use crate::status::Failure;

/// One class of a tree. Its number is its index in the tree's array.
#[repr(C)]
pub struct fairwire_class {
    /// The class that it shares, earlier in the same array, or NULL for the link.
    pub parent: *const fairwire_class,
    /// Its share beside its siblings', from 1 (the default) to 1,000,000.
    pub weight: u32,
    /// Its turn to borrow, from -4 (first) to 3 (last).
    pub priority: i32,
    /// The rate that it is served at before anything is lent.
    pub min: u64,
    /// The rate that it never exceeds.
    pub max: u64,
    /// The bytes that it saves up while idle, to be served first with, beyond `min`.
    pub min_burst: u32,
    /// The same, to send beyond `max`.
    pub max_burst: u32,
    /// What orders its children. By default, the same as for its parent.
    pub algorithm: *const c_char,
    /// The most packets in its FIFO. By default only the pool limits it.
    pub limit: u32,
    /// In place of a FIFO, a queue for each flow, each under CoDel.
    pub flow_queues: bool,
    /// Goes ahead even of its siblings' minimums. Give such a class a small `max`.
    pub express: bool,
    /// Its children borrow in its place, each with its own priority and weight, as in HTB.
    pub delegates: bool,
}

/// A link and the classes that share it.
#[repr(C)]
pub struct fairwire_tree {
    /// From 1,000 to 10^14. It has no default.
    pub rate: u64,
    /// "qfq+" (the default), "qfq", "wf2q+", "drr" or "fifo".
    pub algorithm: *const c_char,
    /// Every class, each after its parent.
    pub classes: *const fairwire_class,
    /// How many there are.
    pub class_count: usize,
    /// The most packets queued in all, up to 8,388,608. The default is 262,144.
    pub max_packets: u32,
    /// The most bytes queued in all.
    pub max_bytes: u64,
    /// How much of the link's time a late caller makes up, in one burst. The default is 4 ms.
    pub catch_up: u64,
}

/// What Ethernet puts on the wire for a frame of `frame_len` bytes without its checksum.
#[unsafe(no_mangle)]
pub extern "C" fn fairwire_ethernet_len(frame_len: u32) -> u32 {
    Overhead::ETHERNET.charge(frame_len)
}

impl fairwire_tree {
    /// Its pointers, and those of its classes, must be NULL or valid.
    pub(crate) unsafe fn read(&self) -> Result<Tree, Failure> {
        if self.class_count > MAX_CLASSES {
            return Err(fairwire_sched::Error::TooManyClasses.into());
        }
        let mut tree = Tree::new(Rate::from_bits_per_second(self.rate)?);
        // SAFETY: the caller's promise.
        let (algorithm, classes) = unsafe {
            let classes = array(self.classes, self.class_count, "classes")?;
            (choice(self.algorithm)?, classes)
        };
        tree.algorithm = algorithm.unwrap_or_default();
        tree.limits.packets = given(self.max_packets).unwrap_or(tree.limits.packets);
        tree.limits.bytes = given(self.max_bytes).unwrap_or(tree.limits.bytes);
        tree.catch_up = given(self.catch_up).map_or(tree.catch_up, Nanos);
        for (index, class) in classes.iter().enumerate() {
            // SAFETY: the caller's promise.
            let class = unsafe { class.read(&classes[..index]) };
            tree.add(class.map_err(|why| Failure::invalid(format_args!("class {index}: {why}")))?);
        }
        Ok(tree)
    }
}

impl fairwire_class {
    /// Its `algorithm` must be NULL or valid. Its `parent` is compared, and never followed.
    unsafe fn read(&self, earlier: &[Self]) -> Result<Class, Box<dyn std::error::Error>> {
        let offset = self.parent.addr().wrapping_sub(earlier.as_ptr().addr());
        let parent = match offset {
            _ if self.parent.is_null() => None,
            _ if offset < size_of_val(earlier) && offset.is_multiple_of(size_of::<Self>()) => {
                Some(ClassId((offset / size_of::<Self>()) as u32))
            }
            _ => return Err("its parent must come before it, in the same array".into()),
        };
        let priority = (self.priority.checked_add(Class::DEFAULT_PRIORITY.into()))
            .and_then(|priority| u8::try_from(priority).ok())
            .filter(|&priority| priority <= Class::LAST_PRIORITY)
            .ok_or_else(|| format!("a priority must be from -4 to 3, not {}", self.priority))?;
        let queue = match (self.flow_queues, given(self.limit)) {
            (false, None) => Queue::default(),
            (false, Some(limit)) => Queue::Fifo { limit },
            (true, None) => Queue::FlowCodel,
            (true, Some(_)) => return Err("`limit` is for a FIFO, not for `flow_queues`".into()),
        };
        let rate = |bits| given(bits).map(Rate::from_bits_per_second).transpose();
        Ok(Class {
            parent,
            weight: given(self.weight).map_or(Ok(Weight::ONE), Weight::new)?,
            min: rate(self.min)?,
            max: rate(self.max)?,
            min_burst: self.min_burst,
            max_burst: self.max_burst,
            priority,
            express: self.express,
            delegates: self.delegates,
            // SAFETY: the caller's promise.
            algorithm: unsafe { choice(self.algorithm) }?,
            queue,
        })
    }
}

//! The embedded scheduler.

use std::ffi::{c_int, c_void};

use fairwire_sched::{ClassId, Departure, Dropped, Nanos, Rate, Scheduler, Tree, Weight};

use crate::object::Object;
use crate::packet::{Handle, Owner, fairwire_drop_fn, fairwire_packet};
use crate::pointer::{array, cradle, one, places};
use crate::status::{Failure, call};
use crate::tree::fairwire_tree;

/// A time that never comes.
pub const FAIRWIRE_NEVER: u64 = u64::MAX;

/// Decides which packet leaves a link next, and when. It has no thread, clock or I/O, and serves
/// one thread at a time. Times may start anywhere, and should not go backwards.
pub struct fairwire_scheduler(Object<State>);

struct State {
    scheduler: Scheduler<Handle>,
    dropped: Vec<Dropped<Handle>>,
    owner: Owner,
}

impl State {
    #[inline]
    fn hand_back_dropped(&mut self) -> usize {
        let count = self.dropped.len();
        (self.dropped.drain(..)).for_each(|dropped| self.owner.hand_back(dropped));
        count
    }
}

/// The body of a C function on a scheduler, which must be NULL or valid.
#[inline]
unsafe fn with(
    scheduler: *const fairwire_scheduler,
    body: impl FnOnce(&mut State) -> Result<usize, Failure>,
) -> c_int {
    // SAFETY: the caller's promise.
    call(|| unsafe { one(scheduler, "scheduler") }?.0.with(body))
}

/// Makes a scheduler for `tree`, which it copies. `on_drop` may be NULL if handles own nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_new(
    tree: *const fairwire_tree,
    on_drop: fairwire_drop_fn,
    context: *mut c_void,
    scheduler: *mut *mut fairwire_scheduler,
) -> c_int {
    call(|| {
        // SAFETY: the crate's contract.
        let (made, tree) = unsafe { (cradle(scheduler, "scheduler")?, one(tree, "tree")?.read()?) };
        let state = State {
            scheduler: Scheduler::new(&tree)?,
            dropped: Vec::new(),
            owner: Owner(on_drop, context),
        };
        *made = Box::into_raw(Box::new(fairwire_scheduler(Object::new(state))));
        Ok(0)
    })
}

/// Hands every queued packet to `on_drop`, and frees the scheduler. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_free(scheduler: *mut fairwire_scheduler) -> c_int {
    call(|| {
        // SAFETY: the crate's contract.
        let Some(fairwire_scheduler(object)) = (unsafe { scheduler.as_ref() }) else {
            return Ok(0);
        };
        // The object stays in place, and busy, while `on_drop` can still name it.
        let emptied = object.with(|state| {
            let empty = Scheduler::new(&Tree::new(Rate::MIN))?;
            let full = std::mem::replace(&mut state.scheduler, empty);
            full.drain(|dropped| state.owner.hand_back(dropped));
            Ok(0)
        });
        object.check_idle()?;
        // SAFETY: `fairwire_scheduler_new` boxed it, and no call on it is under way.
        drop(unsafe { Box::from_raw(scheduler) });
        emptied
    })
}

/// Takes `count` packets that arrived by `now`. Those refused, and older ones that make room for
/// them, go to `on_drop`. Returns how many did.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_enqueue(
    scheduler: *mut fairwire_scheduler,
    now: u64,
    packets: *const fairwire_packet,
    count: usize,
) -> c_int {
    let body = |state: &mut State| {
        // SAFETY: the crate's contract.
        let packets = unsafe { array(packets, count, "packets") }?;
        let packets = packets.iter().map(fairwire_packet::arrival);
        (state.scheduler).enqueue(Nanos(now), packets, &mut state.dropped);
        Ok(state.hand_back_dropped())
    };
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

/// Fills `packets` with those that start to leave by `now`, `max` at most, and returns how many.
/// Unless it is NULL, `times` gets each one's start on the link's schedule. What CoDel drops goes
/// to `on_drop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_dequeue(
    scheduler: *mut fairwire_scheduler,
    now: u64,
    packets: *mut fairwire_packet,
    times: *mut u64,
    max: usize,
) -> c_int {
    let body = |state: &mut State| {
        // SAFETY: the crate's contract.
        let mut packets = unsafe { places(packets, max, "packets") }?.iter_mut();
        let mut send = move |sent: Departure<Handle>| {
            if let Some(place) = packets.next() {
                place.write(fairwire_packet::out(
                    sent.handle,
                    sent.class,
                    sent.len,
                    sent.marked,
                ));
            }
        };
        let (scheduler, dropped) = (&mut state.scheduler, &mut state.dropped);
        // Two loops, so that a time is worked out only for a caller who wants it.
        let count = if times.is_null() {
            scheduler.dequeue(Nanos(now), max, dropped, send)
        } else {
            // SAFETY: the crate's contract.
            let mut times = unsafe { places(times, max, "times") }?.iter_mut();
            scheduler.dequeue(Nanos(now), max, dropped, move |sent| {
                if let Some(place) = times.next() {
                    place.write(sent.at.0);
                }
                send(sent);
            })
        };
        state.hand_back_dropped();
        Ok(count)
    };
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

/// When to dequeue next, which may be early but is never late. FAIRWIRE_NEVER if nothing is
/// queued, or if the call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_next_departure(
    scheduler: *const fairwire_scheduler,
) -> u64 {
    let mut next = None;
    let body = |state: &mut State| {
        next = state.scheduler.next_departure();
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) };
    next.map_or(FAIRWIRE_NEVER, |next| next.0)
}

/// Returns how many packets are queued.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_len(scheduler: *const fairwire_scheduler) -> c_int {
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, |state| Ok(state.scheduler.len())) }
}

/// Returns how many packets are queued in a class, not counting its children.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_backlog(
    scheduler: *const fairwire_scheduler,
    class_id: u32,
) -> c_int {
    let body = |state: &mut State| Ok(state.scheduler.backlog(ClassId(class_id)) as usize);
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

/// Adds a FIFO class directly on the link, and returns its number, which may be that of one that
/// was removed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_add_class(
    scheduler: *mut fairwire_scheduler,
    weight: u32,
) -> c_int {
    let body = |state: &mut State| Ok(state.scheduler.add_class(Weight::new(weight)?)?.index());
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

/// Changes a class's weight, even while it has packets.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_set_weight(
    scheduler: *mut fairwire_scheduler,
    class_id: u32,
    weight: u32,
) -> c_int {
    let body = |state: &mut State| {
        (state.scheduler).set_weight(ClassId(class_id), Weight::new(weight)?)?;
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

/// Removes a class that has no packets and no children.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_scheduler_remove_class(
    scheduler: *mut fairwire_scheduler,
    class_id: u32,
) -> c_int {
    let body = |state: &mut State| {
        state.scheduler.remove_class(ClassId(class_id))?;
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(scheduler, body) }
}

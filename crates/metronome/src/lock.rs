//! The try-lock by which threads race for a queue.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(loom)]
use loom::{cell::UnsafeCell, sync::atomic::AtomicBool};
#[cfg(not(loom))]
use std::{cell::UnsafeCell, sync::atomic::AtomicBool};

/// A value that one thread at a time may use, and that nobody ever waits for.
///
/// Taking the lock acquires and dropping the guard releases, so each holder sees all that earlier
/// holders wrote. A loser learns nothing: to hand work to the holder, publish the work and then try
/// the lock, and have each holder look again after it lets go, with a `SeqCst` fence between the two
/// steps on both sides. A panic releases the lock and does not poison it.
// Two cache lines, as processors fetch them in pairs.
#[repr(align(128))]
pub struct TryLock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a `Guard`, and `held` admits one guard at a time.
unsafe impl<T: Send> Sync for TryLock<T> {}

impl<T> TryLock<T> {
    /// A free lock around `value`.
    pub fn new(value: T) -> Self {
        Self {
            held: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// The value, unless another thread holds it.
    #[inline]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        // Reading first lets losers share the cache line instead of taking it from the holder.
        let won = !self.held.load(Relaxed)
            && (self.held.compare_exchange(false, true, Acquire, Relaxed)).is_ok();
        won.then(|| Guard {
            lock: self,
            access: PhantomData,
        })
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }

    #[inline]
    fn pointer(&self) -> *mut T {
        #[cfg(loom)]
        return self.value.with_mut(|pointer| pointer);
        #[cfg(not(loom))]
        self.value.get()
    }
}

/// Sole access to the value of a [`TryLock`], until it is dropped.
pub struct Guard<'a, T> {
    lock: &'a TryLock<T>,
    /// Makes the guard `Sync` only if the value is.
    access: PhantomData<&'a mut T>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard, and the reference lives no longer than it.
        unsafe { &*self.lock.pointer() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it stays mutably borrowed while the reference lives.
        unsafe { &mut *self.lock.pointer() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.lock.held.store(false, Release);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;
    use loom::sync::atomic::{AtomicBool, Ordering::*, fence};
    use loom::thread;

    use super::TryLock;

    #[test]
    fn every_winner_sees_the_writes_of_those_before() {
        loom::model(|| {
            let lock = Arc::new(TryLock::new(0));
            let race = |lock: &TryLock<u32>| lock.try_lock().map(|mut count| *count += 1).is_some();
            let rivals =
                [lock.clone(), lock.clone()].map(|lock| thread::spawn(move || race(&lock)));
            let own = u32::from(race(&lock));
            let others: u32 = rivals
                .map(|rival| u32::from(rival.join().unwrap()))
                .iter()
                .sum();
            assert!(own + others >= 1);
            assert_eq!(*lock.try_lock().unwrap(), own + others);
        });
    }

    #[test]
    fn work_handed_to_the_holder_is_never_lost() {
        fn serve(lock: &TryLock<()>, work: &AtomicBool) {
            while let Some(guard) = lock.try_lock() {
                work.swap(false, Relaxed);
                drop(guard);
                fence(SeqCst);
                if !work.load(Relaxed) {
                    break;
                }
                thread::yield_now();
            }
        }
        loom::model(|| {
            let shared = Arc::new((TryLock::new(()), AtomicBool::new(false)));
            let other = shared.clone();
            let holder = thread::spawn(move || serve(&other.0, &other.1));
            shared.1.swap(true, Relaxed);
            fence(SeqCst);
            serve(&shared.0, &shared.1);
            holder.join().unwrap();
            assert!(!shared.1.load(Relaxed));
        });
    }
}

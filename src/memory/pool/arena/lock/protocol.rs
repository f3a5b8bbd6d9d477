//! Taking and releasing the lock's flag, over the real primitives or loom's.

use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::time::Duration;

const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_micros(500);

/// An atomic boolean, and the two ways to wait for it.
pub(super) trait AtomicFlag {
    /// How often a waiter tries between naps.
    const SPINS: u32;

    fn set_if_clear(&self, success: Ordering) -> bool;
    fn get(&self, ordering: Ordering) -> bool;
    fn clear(&self, ordering: Ordering);
    fn spin();
    fn sleep(time: Duration);
}

#[inline]
pub(super) fn try_acquire(locked: &impl AtomicFlag) -> bool {
    locked.set_if_clear(Acquire)
}

#[inline]
pub(super) fn acquire(locked: &impl AtomicFlag) {
    if !try_acquire(locked) {
        wait(locked);
    }
}

#[inline]
pub(super) fn release(locked: &impl AtomicFlag) {
    locked.clear(Release);
}

#[cold]
fn wait<F: AtomicFlag>(locked: &F) {
    let mut nap = FIRST_NAP;
    loop {
        for _ in 0..F::SPINS {
            F::spin();
            if !locked.get(Relaxed) && try_acquire(locked) {
                return;
            }
        }
        F::sleep(nap);
        nap = LONGEST_NAP.min(2 * nap);
    }
}

/// Every interleaving that loom can find.
#[cfg(all(test, target_os = "linux"))]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::sync::atomic::AtomicBool;

    use super::*;

    impl AtomicFlag for AtomicBool {
        /// One, so that the model reaches the sleep too.
        const SPINS: u32 = 1;

        fn set_if_clear(&self, success: Ordering) -> bool {
            self.compare_exchange(false, true, success, Relaxed).is_ok()
        }

        fn get(&self, ordering: Ordering) -> bool {
            self.load(ordering)
        }

        fn clear(&self, ordering: Ordering) {
            self.store(false, ordering);
        }

        fn spin() {
            loom::hint::spin_loop();
        }

        fn sleep(_: Duration) {
            loom::thread::yield_now();
        }
    }

    /// Loom panics if two accesses to the count are not ordered.
    fn count_under(lock: fn(&AtomicBool)) {
        loom::model(move || {
            let shared = Arc::new((AtomicBool::new(false), UnsafeCell::new(0)));
            let add_twice = move |(flag, count): &(AtomicBool, UnsafeCell<u32>)| {
                for _ in 0..2 {
                    lock(flag);
                    // SAFETY: the flag is held, which is the very thing that loom verifies.
                    count.with_mut(|count| unsafe { *count += 1 });
                    release(flag);
                }
            };
            let theirs = Arc::clone(&shared);
            let other = loom::thread::spawn(move || add_twice(&theirs));
            add_twice(&shared);
            other.join().unwrap();
            // SAFETY: the other thread has ended.
            assert_eq!(shared.1.with(|count| unsafe { *count }), 4);
        });
    }

    #[test]
    fn holders_exclude_each_other_and_see_earlier_writes() {
        count_under(acquire);
    }

    #[test]
    #[should_panic(expected = "Causality violation")]
    fn the_model_catches_a_lock_that_does_not_wait() {
        count_under(|flag| _ = try_acquire(flag));
    }
}

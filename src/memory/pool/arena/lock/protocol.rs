//! Taking and releasing the flag. `tests/lock.rs` compiles this file against loom's primitives.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{AtomicBool, SPINS, sleep, spin_loop};

const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_micros(500);

#[inline]
pub(super) fn try_acquire(locked: &AtomicBool) -> bool {
    locked.compare_exchange(false, true, Acquire, Relaxed).is_ok()
}

#[inline]
pub(super) fn acquire(locked: &AtomicBool) {
    if !try_acquire(locked) {
        wait(locked);
    }
}

#[inline]
pub(super) fn release(locked: &AtomicBool) {
    locked.store(false, Release);
}

#[cold]
fn wait(locked: &AtomicBool) {
    let mut nap = FIRST_NAP;
    loop {
        for _ in 0..SPINS {
            spin_loop();
            if !locked.load(Relaxed) && try_acquire(locked) {
                return;
            }
        }
        sleep(nap);
        nap = LONGEST_NAP.min(2 * nap);
    }
}

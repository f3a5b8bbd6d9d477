//! An arena's lock, which is released by a plain store.
//!
//! An ordinary mutex needs a second atomic operation to learn whether anyone must be woken. This
//! one wakes nobody. A hit holds it for some nanoseconds, and nobody holds it across a driver call.
//! A waiter that does not get it within a short spin has met a descheduled holder or a rare slow
//! path, and sleeps for a moment before it looks again. The store is also the release's only
//! access, which lets another thread free the arena straight after it.

#![allow(unsafe_code)]

mod protocol;

use std::hint::spin_loop;
use std::sync::atomic::AtomicBool;
use std::thread::sleep;

use parking_lot::lock_api::{self, GuardNoSend, RawMutex};

const SPINS: u32 = 40;

pub(in crate::memory::pool) type Lock<T> = lock_api::Mutex<Flag, T>;
pub(in crate::memory::pool) type Guard<'a, T> = lock_api::MutexGuard<'a, Flag, T>;

pub(in crate::memory::pool) struct Flag(AtomicBool);

// SAFETY: the flag is set by one thread at a time, with acquire ordering, and cleared with release
// ordering. Loom checks that.
unsafe impl RawMutex for Flag {
    const INIT: Self = Self(AtomicBool::new(false));
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        protocol::acquire(&self.0);
    }

    fn try_lock(&self) -> bool {
        protocol::try_acquire(&self.0)
    }

    #[inline]
    unsafe fn unlock(&self) {
        protocol::release(&self.0);
    }
}

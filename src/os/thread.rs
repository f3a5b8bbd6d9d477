//! A thread id that is cheap to read, and readable while the thread exits.
//!
//! `std::thread::current` counts a reference on every call, and panics late in a thread's exit.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

static NEXT: AtomicU64 = AtomicU64::new(0);

thread_local!(static CURRENT: Thread = Thread(NEXT.fetch_add(1, Ordering::Relaxed)));

/// The id of a thread. No later thread gets the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread(u64);

impl Thread {
    /// The calling thread.
    #[inline]
    pub fn current() -> Self {
        CURRENT.with(|&thread| thread)
    }

    /// Whether this is the calling thread.
    #[inline]
    pub fn is_current(self) -> bool {
        self == Self::current()
    }

    /// A number that no other running thread has, but that later threads reuse. A table with this
    /// key does not grow with every short-lived thread.
    #[inline]
    pub fn current_slot() -> usize {
        CURRENT.with(|thread| ptr::from_ref(thread).addr())
    }
}

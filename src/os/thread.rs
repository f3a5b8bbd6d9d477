//! Telling threads apart, cheaply and even while they shut down.

use std::sync::atomic::{AtomicU64, Ordering};

/// Never reused. `std::thread::current` would count a reference on every call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Thread(u64);

impl Thread {
    pub(crate) fn current() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        thread_local!(static CURRENT: Thread = Thread(NEXT.fetch_add(1, Ordering::Relaxed)));
        CURRENT.with(|&thread| thread)
    }

    pub(crate) fn is_current(self) -> bool {
        self == Self::current()
    }
}

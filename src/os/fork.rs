//! Telling a forked child from the process that made an object.
//!
//! A child inherits locks whose owners are gone and a driver that crashes when called, so this is
//! checked before any lock. It costs one load, where `getpid` would cost more than an allocation.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::append_list::AppendList;
use crate::{Error, Result};

/// How many forks lie between this process and the first ancestor that made an [`Origin`].
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process in which something was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin(u32);

impl Origin {
    pub(crate) fn here() -> Self {
        watch_for_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn is_forked(self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.0
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_forked() { Err(Error::Forked) } else { Ok(()) }
    }
}

/// A mutex for a `static`. A forked child gets a new one, around a default value.
pub(crate) struct PerProcess<T>(AppendList<Generation<T>>);

struct Generation<T> {
    origin: Origin,
    /// A `std` mutex, because parking_lot has a global table that the parent may have left locked.
    value: Mutex<T>,
}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AppendList::new())
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        let generation = self.0.find_or_push(
            |generation| !generation.origin.is_forked(),
            || Generation { origin: Origin::here(), value: Mutex::default() },
        );
        generation.value.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(unix)]
fn watch_for_forks() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }

    // Registering twice does no harm, while a child forked inside a `Once` would wait for ever.
    static REGISTERED: once_cell::race::OnceBool = once_cell::race::OnceBool::new();
    REGISTERED.get_or_init(|| {
        // SAFETY: the handler only touches an atomic, which is async-signal-safe.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        true
    });
}

#[cfg(not(unix))]
fn watch_for_forks() {}

/// Whether `body` returns true in a forked child, where an alarm ends a deadlock.
#[cfg(all(test, unix))]
pub(crate) fn holds_in_child(body: impl FnOnce() -> bool) -> bool {
    // SAFETY: the child runs only `body`, and glibc keeps its allocator usable there.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            let body = std::panic::AssertUnwindSafe(body);
            libc::_exit((!std::panic::catch_unwind(body).unwrap_or(false)).into());
        }
        let mut status = 0;
        libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

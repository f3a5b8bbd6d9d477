//! Telling a forked child from the process that made an object.
//!
//! A child inherits locks whose owners are gone and a driver that crashes when called, so this is
//! checked before any lock. It costs one load, where `getpid` would cost more than an allocation.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Error, Result};

/// How many forks lie between this process and the first that asked.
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

#[cfg(unix)]
fn watch_for_forks() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }

    static REGISTER: std::sync::Once = std::sync::Once::new();
    REGISTER.call_once(|| {
        // SAFETY: the handler only touches an atomic, which is async-signal-safe.
        unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
    });
}

#[cfg(not(unix))]
fn watch_for_forks() {}

//! From the handles that C names to the pool's streams.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use accel_device::{Pool, Result, Stream};
use parking_lot::RwLock;

use crate::pools::refuse_if_forked;

/// Nobody tells us that a stream is gone, so at this many all are forgotten, and their free memory
/// is handed on. PyTorch has up to 128 on a GPU.
const MOST_STREAMS: usize = 256;

/// Each `Stream` has memory of its own, so one handle must keep giving the same one.
#[derive(Default)]
pub(crate) struct Streams(RwLock<HashMap<Key, Arc<Stream>>>);

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Handle(usize),
    PerThread(u64),
}

impl Key {
    fn of(handle: *mut c_void) -> Self {
        if is_per_thread(handle) {
            Self::PerThread(this_thread())
        } else {
            Self::Handle(handle.addr())
        }
    }
}

impl Streams {
    /// `pool` is any pool of this process, and serves only to notice a fork.
    pub(crate) fn get(&self, pool: &Pool, handle: *mut c_void) -> Result<Option<Arc<Stream>>> {
        // Whoever holds the lock may not have come along through a fork.
        let wait_to_read = || refuse_if_forked(pool).map(|()| self.0.read());
        Ok(self.0.try_read().map_or_else(wait_to_read, Ok)?.get(&Key::of(handle)).cloned())
    }

    /// Not for a forked child.
    pub(crate) fn forget(&self, handle: *mut c_void) {
        self.0.write().remove(&Key::of(handle));
    }

    pub(crate) fn get_or_make(
        &self,
        pool: &Pool,
        handle: *mut c_void,
        make: impl FnOnce() -> Result<Stream>,
    ) -> Result<Arc<Stream>> {
        if let Some(stream) = self.get(pool, handle)? {
            return Ok(stream);
        }
        let key = Key::of(handle);
        refuse_if_forked(pool)?;
        let stream = Arc::new(make()?);
        let mut streams = self.0.write();
        if streams.len() >= MOST_STREAMS && !streams.contains_key(&key) {
            streams.clear();
        }
        Ok(Arc::clone(streams.entry(key).or_insert(stream)))
    }
}

pub(crate) fn is_legacy(handle: *mut c_void) -> bool {
    matches!(handle.addr(), 0 | 1)
}

pub(crate) fn is_per_thread(handle: *mut c_void) -> bool {
    handle.addr() == 2
}

/// Such a handle is the same on every GPU.
pub(crate) fn is_built_in(handle: *mut c_void) -> bool {
    is_legacy(handle) || is_per_thread(handle)
}

/// Never reused. `std::thread::current` panics late in a thread's exit.
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local!(static THIS: u64 = NEXT.fetch_add(1, Ordering::Relaxed));
    THIS.with(|&this| this)
}

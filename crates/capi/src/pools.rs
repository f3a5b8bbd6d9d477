//! The pools that C has opened.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};
use std::{iter, ptr};

use accel_device::{Device, Pool, Result, Stream, System};

use crate::streams::{self, Streams};

/// A list that only grows, so that finding a pool takes no lock.
static FIRST: OnceLock<Box<OpenPool>> = OnceLock::new();

pub(crate) struct OpenPool {
    pub(crate) device: Device,
    pub(crate) pool: Pool,
    pub(crate) shared_with_peers: OnceLock<()>,
    streams: Streams,
    next: OnceLock<Box<OpenPool>>,
}

impl OpenPool {
    pub(crate) fn open(id: &str) -> Result<&'static Self> {
        Self::open_on(System::new().device(id)?)
    }

    /// If this is the device's first use, its `System`'s environment configures the pool.
    pub(crate) fn open_on(device: Device) -> Result<&'static Self> {
        let pool = device.pool()?;
        let mut link = &FIRST;
        loop {
            let open = link.get_or_init(|| {
                let (device, pool) = (device.clone(), pool.clone());
                let (shared_with_peers, streams, next) = Default::default();
                Box::new(Self { device, pool, shared_with_peers, streams, next })
            });
            if open.device.id() == device.id() && check_not_forked(&open.pool).is_ok() {
                return Ok(open);
            }
            link = &open.next;
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        iter::successors(FIRST.get(), |open| open.next.get()).map(|open| &**open)
    }

    pub(crate) fn alloc(&self, bytes: usize, stream: *mut c_void) -> Result<*mut c_void> {
        let block = if streams::is_legacy(stream) {
            self.pool.alloc(bytes as u64)?
        } else {
            self.pool.alloc_on(&*self.stream(stream)?, bytes as u64)?
        };
        Ok(ptr::with_exposed_provenance_mut(block.into_raw() as usize))
    }

    /// The pool's stream for `handle`. C may destroy the handle at any time, so it is only a key.
    pub(crate) fn stream(&self, handle: *mut c_void) -> Result<Arc<Stream>> {
        self.streams.get_or_make(&self.pool, handle, || {
            if streams::is_legacy(handle) {
                Ok(self.pool.default_stream())
            } else if streams::is_per_thread(handle) {
                Stream::per_thread(&self.pool)
            } else {
                Stream::opaque(&self.pool)
            }
        })
    }
}

/// Fails in a forked child. A zero-byte allocation makes that check and does nothing else.
pub(crate) fn check_not_forked(pool: &Pool) -> Result<()> {
    pool.alloc(0).map(drop)
}

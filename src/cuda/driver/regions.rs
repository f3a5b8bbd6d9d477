//! A GPU's memory and pinned host memory as regions, from `cuMemAlloc` and `cuMemHostAlloc`.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;
use std::{io, ptr};

use accel_device_sys::cuda::{self as cu, CUresult, CallError, Library};

use super::Gpu;
use super::context::Context;
use super::free_memory::FreeMemory;
use crate::{DriverError, Error, Result, Source};

/// The driver rounds allocations up to this anyway.
const REGION_GRANULARITY: u64 = 2 << 20;

/// Calls the driver, and reports a full device as `ErrorKind::OutOfMemory`, as a [`Source`] must.
pub(super) fn call<T>(
    context: &Context,
    calls: impl FnOnce(&Library) -> Result<T, CallError>,
) -> io::Result<T> {
    context.enter_relaxed(calls).map_err(|error| match &error {
        Error::Driver(failure) if means_full(failure) => io::ErrorKind::OutOfMemory.into(),
        _ => io::Error::other(error),
    })
}

fn means_full(failure: &DriverError) -> bool {
    matches!(
        (failure.call, CUresult(failure.code)),
        (_, CUresult::CUDA_ERROR_OUT_OF_MEMORY)
            // WSL creates pages without limit, and finds no room when it makes them resident.
            | ("cuMemSetAccess", CUresult::CUDA_ERROR_NOT_READY)
            // Jetson's answer when it lacks the addresses.
            | ("cuMemAddressReserve", CUresult::CUDA_ERROR_NOT_SUPPORTED)
    )
}

/// A GPU's memory as `cuMemAlloc` regions.
#[derive(Clone)]
pub(super) struct DeviceMemory {
    pub(super) context: Arc<Context>,
    pub(super) free: FreeMemory,
    pub(super) gpu: Gpu,
    pub(super) capacity: Option<u64>,
    pub(super) peers: Vec<Arc<Context>>,
}

impl DeviceMemory {
    /// The context of `peer`, unless it has access already.
    pub(super) fn new_peer(&self, peer: &Gpu) -> Result<Option<Arc<Context>>> {
        let is_peer = |known: &Arc<Context>| {
            ptr::eq(known.driver, peer.driver) && known.device == peer.handle
        };
        if self.peers.iter().chain([&self.context]).any(is_peer) {
            return Ok(None);
        }
        if !peer.can_access(&self.gpu)? {
            let (theirs, ours) = (peer.ordinal, self.gpu.ordinal);
            let why = format!("cuda:{theirs} has no direct path to cuda:{ours}; copies still work");
            return Err(Error::Unsupported(why));
        }
        Context::retain(peer).map(Some)
    }

    pub(super) fn grant(&mut self, peer: &Gpu) -> Result<()> {
        let Some(peer) = self.new_peer(peer)? else { return Ok(()) };
        peer.enter_relaxed(|api| {
            // SAFETY: both contexts are retained, and zero is the only valid flag word.
            match unsafe { api.cuCtxEnablePeerAccess(self.context.raw(), 0) } {
                Err(error)
                    if error.status() == Some(CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) =>
                {
                    Ok(())
                }
                result => result,
            }
        })?;
        self.peers.push(peer);
        Ok(())
    }
}

// SAFETY: the driver gives an allocation to nobody else.
unsafe impl Source for DeviceMemory {
    fn granularity(&self) -> u64 {
        REGION_GRANULARITY
    }

    fn capacity(&self) -> Option<u64> {
        self.capacity
    }

    fn available(&self) -> Option<u64> {
        self.free.bytes()
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        if self.free.would_starve_host(bytes) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let mut address = 0;
        // SAFETY: the pointer is valid for the write.
        call(&self.context, |api| unsafe { api.cuMemAlloc_v2(&mut address, bytes as usize) })?;
        Ok(address)
    }

    unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        // SAFETY: `reserve` allocated it, and the caller no longer uses it.
        call(&self.context, |api| unsafe { api.cuMemFree_v2(range.start) })
    }
}

/// Page-locked host memory that every GPU can reach.
pub(super) struct Pinned {
    pub(super) context: Arc<Context>,
    pub(super) free: FreeMemory,
}

// SAFETY: the driver gives an allocation to nobody else.
unsafe impl Source for Pinned {
    fn granularity(&self) -> u64 {
        REGION_GRANULARITY
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        if self.free.would_starve_host(bytes) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        let (mut start, flags) = (ptr::null_mut(), cu::CU_MEMHOSTALLOC_PORTABLE);
        // SAFETY: the pointer is valid for the write.
        call(&self.context, |api| unsafe {
            api.cuMemHostAlloc(&mut start, bytes as usize, flags)
        })?;
        Ok(start.expose_provenance() as u64)
    }

    unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        let start = ptr::with_exposed_provenance_mut(range.start as usize);
        // SAFETY: `reserve` allocated it, and the caller no longer uses it.
        call(&self.context, |api| unsafe { api.cuMemFreeHost(start) })
    }
}

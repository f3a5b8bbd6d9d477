//! Pools over a GPU's memory and over pinned host memory, and their sources of regions.

#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::{io, ptr};

use accel_device_sys::cuda::{self as cu, CUresult, CallError, Library};

use super::Gpu;
use super::context::Context;
use super::free_memory::FreeMemory;
use super::nvml::LazyNvml;
use super::pages::Pages;
use super::queue::CudaQueue;
use crate::host::HostQueue;
use crate::memory::PoolParts;
use crate::{Device, DriverError, Error, Pool, PoolBuilder, ProcessUse, Result, Source};

/// The driver rounds allocations up to this anyway.
const REGION_GRANULARITY: u64 = 2 << 20;

pub(crate) fn device_pool(builder: PoolBuilder, device: &Device, gpu: &Gpu) -> Result<Pool> {
    let context = Context::retain(gpu)?;
    let regions = DeviceMemory {
        free: FreeMemory::new(device, gpu, &context)?,
        context: Arc::clone(&context),
        gpu: gpu.clone(),
        capacity: device.memory_bytes(),
        peers: Vec::new(),
    };
    let queue = CudaQueue::legacy(context);
    let parts = if builder.virtual_memory && Pages::are_offered_by(gpu)? {
        PoolParts {
            has_few_addresses: regions.free.is_integrated(),
            fallback: Some(Box::new(regions.clone())),
            ..PoolParts::new(Pages::new(regions)?, queue)
        }
    } else {
        PoolParts::new(regions, queue)
    };
    let device = device.clone();
    builder.assemble(PoolParts {
        process_lister: Some(Box::new(move || other_processes(&device))),
        ..parts
    })
}

fn other_processes(device: &Device) -> Vec<ProcessUse> {
    let usage = device.uuid().and_then(|uuid| LazyNvml::new(device.machine()).usage(uuid).ok());
    let clients = usage.into_iter().flat_map(|usage| usage.clients);
    // By pid, since a process that both computes and draws is listed twice.
    let mut by_pid: BTreeMap<_, _> = clients.map(|client| (client.pid, client.bytes)).collect();
    by_pid.remove(&std::process::id());
    by_pid.into_iter().map(|(pid, bytes)| ProcessUse { pid, bytes }).collect()
}

pub(crate) fn pinned_pool(builder: PoolBuilder, device: &Device, gpu: &Gpu) -> Result<Pool> {
    let context = Context::retain(gpu)?;
    let source = Pinned { free: FreeMemory::new(device, gpu, &context)?, context };
    builder.assemble(PoolParts::new(source, Arc::new(HostQueue)))
}

/// Lets kernels on `peer` use the memory of `source`, present and future.
pub(crate) fn grant_access(source: &mut dyn Any, peer: &Gpu) -> Result<()> {
    if let Some(pages) = source.downcast_mut::<Pages>() {
        return pages.grant(peer);
    }
    match source.downcast_mut::<DeviceMemory>() {
        Some(regions) => regions.grant(peer),
        None => {
            Err(Error::Unsupported("only a GPU's memory can be shared with another GPU".into()))
        }
    }
}

/// Calls the driver for a source, in the error terms that the pool expects of one.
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
    gpu: Gpu,
    capacity: Option<u64>,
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

    fn grant(&mut self, peer: &Gpu) -> Result<()> {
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
struct Pinned {
    context: Arc<Context>,
    free: FreeMemory,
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

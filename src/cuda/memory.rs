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
use super::nvml::LazyNvml;
use super::pages::Pages;
use super::queue::CudaQueue;
use crate::host::HostQueue;
use crate::{Device, Error, Pool, PoolBuilder, ProcessUse, Result, Source};

/// The driver rounds allocations up to this anyway.
const REGION_GRANULARITY: u64 = 2 << 20;

pub(crate) fn device_pool(builder: PoolBuilder, device: &Device, gpu: &Gpu) -> Result<Pool> {
    let maps_pages = builder.virtual_memory && Pages::are_offered_by(gpu)?;
    let context = Context::retain(gpu)?;
    let queue = CudaQueue::legacy(Arc::clone(&context));
    let memory = DeviceMemory { context, capacity: device.memory_bytes(), peers: Vec::new() };
    let source: Box<dyn Source> =
        if maps_pages { Box::new(Pages::new(memory)?) } else { Box::new(memory) };
    let device = device.clone();
    builder.assemble(source, queue, Some(Box::new(move || other_processes(&device))))
}

fn other_processes(device: &Device) -> Vec<ProcessUse> {
    let usage = device.uuid().and_then(|uuid| LazyNvml::new(device.machine()).usage(uuid).ok());
    let clients = usage.into_iter().flat_map(|usage| usage.clients);
    // By pid, since a process that both computes and draws is listed twice.
    let mut by_pid: BTreeMap<_, _> = clients.map(|client| (client.pid, client.bytes)).collect();
    by_pid.remove(&std::process::id());
    by_pid.into_iter().map(|(pid, bytes)| ProcessUse { pid, bytes }).collect()
}

pub(crate) fn pinned_pool(builder: PoolBuilder, gpu: &Gpu) -> Result<Pool> {
    builder.assemble(Box::new(Pinned(Context::retain(gpu)?)), Arc::new(HostQueue), None)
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
        Error::Driver(failure) if failure.code == CUresult::CUDA_ERROR_OUT_OF_MEMORY.0 => {
            io::ErrorKind::OutOfMemory.into()
        }
        _ => io::Error::other(error),
    })
}

/// A GPU's memory as `cuMemAlloc` regions.
pub(super) struct DeviceMemory {
    pub(super) context: Arc<Context>,
    capacity: Option<u64>,
    pub(super) peers: Vec<Arc<Context>>,
}

impl DeviceMemory {
    /// The context of `peer`, unless it has access already.
    pub(super) fn new_peer(&self, peer: &Gpu) -> Result<Option<Arc<Context>>> {
        let ours = &self.context;
        let mut reaches = 0;
        if ptr::eq(peer.driver, ours.driver) {
            if self.peers.iter().chain([ours]).any(|known| known.device == peer.handle) {
                return Ok(None);
            }
            // SAFETY: the pointer is valid for the write.
            ours.enter(|api| unsafe {
                api.cuDeviceCanAccessPeer(&mut reaches, peer.handle, ours.device)
            })?;
        }
        if reaches == 0 {
            let (theirs, ours) = (peer.ordinal, ours.ordinal);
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
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are valid for a write.
        call(&self.context, |api| unsafe { api.cuMemGetInfo_v2(&mut free, &mut total) }).ok()?;
        Some(free as u64)
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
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
struct Pinned(Arc<Context>);

// SAFETY: the driver gives an allocation to nobody else.
unsafe impl Source for Pinned {
    fn granularity(&self) -> u64 {
        REGION_GRANULARITY
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        let (mut start, flags) = (ptr::null_mut(), cu::CU_MEMHOSTALLOC_PORTABLE);
        // SAFETY: the pointer is valid for the write.
        call(&self.0, |api| unsafe { api.cuMemHostAlloc(&mut start, bytes as usize, flags) })?;
        Ok(start.expose_provenance() as u64)
    }

    unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        let start = ptr::with_exposed_provenance_mut(range.start as usize);
        // SAFETY: `reserve` allocated it, and the caller no longer uses it.
        call(&self.0, |api| unsafe { api.cuMemFreeHost(start) })
    }
}

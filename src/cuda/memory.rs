//! A GPU's memory, and pinned host memory, as a pool's sources.

#![allow(unsafe_code)]

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::{io, mem, ptr};

use accel_device_sys::cuda::{self as cu, CUresult, CallError, Library};

use super::Gpu;
use super::context::Context;
use super::gpu::attribute;
use super::nvml::LazyNvml;
use super::queue::CudaQueue;
use crate::host::HostQueue;
use crate::{Device, Error, Pool, PoolBuilder, ProcessUse, Result, Source};

/// The driver rounds allocations up to this anyway.
const REGION_GRANULARITY: u64 = 2 << 20;

const PAGE_FUNCTIONS: [&str; 8] = [
    "cuMemGetAllocationGranularity",
    "cuMemAddressReserve",
    "cuMemAddressFree",
    "cuMemCreate",
    "cuMemRelease",
    "cuMemMap",
    "cuMemUnmap",
    "cuMemSetAccess",
];

pub(crate) fn device_pool(builder: PoolBuilder, device: &Device, gpu: &Gpu) -> Result<Pool> {
    let api = gpu.driver.api()?;
    let maps_pages = builder.virtual_memory
        && PAGE_FUNCTIONS.iter().all(|function| api.has(function))
        && attribute(
            gpu.driver,
            gpu.handle,
            cu::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
        )? != 0;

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
fn call<T>(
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
struct DeviceMemory {
    context: Arc<Context>,
    capacity: Option<u64>,
    peers: Vec<Arc<Context>>,
}

impl DeviceMemory {
    /// The context of `peer`, unless it has access already.
    fn new_peer(&self, peer: &Gpu) -> Result<Option<Arc<Context>>> {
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

/// A GPU's memory as pages behind reserved addresses.
struct Pages {
    memory: DeviceMemory,
    granularity: u64,
    /// By address. Each step of making or removing a page is noted as it succeeds, so whichever
    /// call fails, a later one can finish the job.
    pages: BTreeMap<u64, Page>,
}

struct Page {
    handle: cu::CUmemGenericAllocationHandle,
    bytes: usize,
    mapped: bool,
}

fn location(context: &Context) -> cu::CUmemLocation {
    cu::CUmemLocation { type_: cu::CU_MEM_LOCATION_TYPE_DEVICE, id: context.ordinal }
}

fn properties(context: &Context) -> cu::CUmemAllocationProp {
    // SAFETY: zero is valid for each integer and pointer in it, and is what the driver expects.
    let blank = unsafe { mem::zeroed() };
    cu::CUmemAllocationProp {
        type_: cu::CU_MEM_ALLOCATION_TYPE_PINNED,
        location: location(context),
        ..blank
    }
}

fn read_write(context: &Context) -> cu::CUmemAccessDesc {
    cu::CUmemAccessDesc {
        location: location(context),
        flags: cu::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
    }
}

impl Pages {
    fn new(memory: DeviceMemory) -> Result<Self> {
        let (mut granularity, which) = (0, cu::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
        let properties = properties(&memory.context);
        // SAFETY: both pointers are valid for the call.
        memory.context.enter(|api| unsafe {
            api.cuMemGetAllocationGranularity(&mut granularity, &properties, which)
        })?;
        Ok(Self { memory, granularity: granularity as u64, pages: BTreeMap::new() })
    }

    /// `cuCtxEnablePeerAccess` does not cover mapped pages: each needs a grant.
    fn grant(&mut self, peer: &Gpu) -> Result<()> {
        let Some(peer) = self.memory.new_peer(peer)? else { return Ok(()) };
        let grant = read_write(&peer);
        self.memory.context.enter_relaxed(|api| {
            self.pages.iter().filter(|(_, page)| page.mapped).try_for_each(|(&address, page)| {
                // SAFETY: the page is mapped, and there is one grant at the pointer.
                unsafe { api.cuMemSetAccess(address, page.bytes, &grant, 1) }
            })
        })?;
        self.memory.peers.push(peer);
        Ok(())
    }

    /// # Safety
    ///
    /// Nothing uses the pages in `range`.
    unsafe fn remove(&mut self, range: Range<u64>) -> io::Result<()> {
        if self.pages.range(range.clone()).next().is_none() {
            return Ok(());
        }
        call(&self.memory.context, |api| {
            while let Some((&address, page)) = self.pages.range_mut(range.clone()).next() {
                if page.mapped {
                    // SAFETY: this is one whole mapping, which the caller no longer uses.
                    unsafe { api.cuMemUnmap(address, page.bytes) }?;
                    page.mapped = false;
                }
                // SAFETY: the handle is live, and is forgotten once it is released.
                unsafe { api.cuMemRelease(page.handle) }?;
                self.pages.remove(&address);
            }
            Ok(())
        })
    }
}

// SAFETY: the driver gives reserved addresses, and the memory mapped there, to nobody else.
unsafe impl Source for Pages {
    fn granularity(&self) -> u64 {
        self.granularity
    }

    fn capacity(&self) -> Option<u64> {
        self.memory.capacity()
    }

    fn available(&self) -> Option<u64> {
        self.memory.available()
    }

    fn maps_pages(&self) -> bool {
        true
    }

    fn reserve(&mut self, bytes: u64) -> io::Result<u64> {
        let mut address = 0;
        // SAFETY: the pointer is valid for the write.
        call(&self.memory.context, |api| unsafe {
            api.cuMemAddressReserve(&mut address, bytes as usize, 0, 0, 0)
        })?;
        Ok(address)
    }

    unsafe fn release(&mut self, range: Range<u64>) -> io::Result<()> {
        // SAFETY: the caller no longer uses anything in the range.
        unsafe { self.remove(range.clone()) }?;
        let bytes = (range.end - range.start) as usize;
        // SAFETY: this is exactly what `reserve` returned, and nothing is mapped in it.
        call(&self.memory.context, |api| unsafe { api.cuMemAddressFree(range.start, bytes) })
    }

    unsafe fn map(&mut self, range: Range<u64>, page: u64) -> io::Result<()> {
        // SAFETY: all that can be here is left from a failed call, and was never handed out.
        unsafe { self.remove(range.clone()) }?;
        let DeviceMemory { context, peers, .. } = &self.memory;
        let grants: Vec<_> = peers.iter().chain([context]).map(|each| read_write(each)).collect();
        let (properties, bytes) = (properties(context), page as usize);

        let mapped = call(context, |api| {
            for address in range.clone().step_by(bytes) {
                let mut handle = 0;
                // SAFETY: both pointers are valid for the call.
                unsafe { api.cuMemCreate(&mut handle, bytes, &properties, 0) }?;
                let page =
                    self.pages.entry(address).or_insert(Page { handle, bytes, mapped: false });
                // SAFETY: the handle is live and of this size, and the addresses are reserved.
                unsafe { api.cuMemMap(address, bytes, 0, handle, 0) }?;
                page.mapped = true;
            }
            let all = (range.end - range.start) as usize;
            // SAFETY: the whole range is mapped, and the pointer comes with its length.
            unsafe { api.cuMemSetAccess(range.start, all, grants.as_ptr(), grants.len()) }
        });
        // SAFETY: nobody has been given these pages.
        mapped.inspect_err(|_| _ = unsafe { self.remove(range) })
    }

    unsafe fn unmap(&mut self, range: Range<u64>, _page: u64) -> io::Result<()> {
        // SAFETY: the caller no longer uses the pages.
        unsafe { self.remove(range) }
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

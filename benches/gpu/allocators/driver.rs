//! The driver's own two allocators.

use std::ptr;

use accel_device_sys::cuda::{self as cu, CUdeviceptr, CUmemoryPool};
use anyhow::Result;

use super::Allocator;
use crate::gpu::Gpu;

/// A block's address. Only its allocator creates one, and freeing consumes it.
pub struct Owned(CUdeviceptr);

pub struct MemAlloc<'a>(pub &'a Gpu);

impl Allocator for MemAlloc<'_> {
    type Block = Owned;

    fn alloc(&self, bytes: u64) -> Result<Owned> {
        let mut address = 0;
        // SAFETY: the context is current, and the pointer is valid for the write.
        unsafe { self.0.cuda.cuMemAlloc_v2(&mut address, bytes as usize) }?;
        Ok(Owned(address))
    }

    fn free(&self, block: Owned) -> Result<()> {
        // SAFETY: the block is live, and no work uses it.
        Ok(unsafe { self.0.cuda.cuMemFree_v2(block.0) }?)
    }
}

pub struct MemAllocAsync<'a> {
    gpu: &'a Gpu,
    pool: CUmemoryPool,
}

impl<'a> MemAllocAsync<'a> {
    /// Raises the release threshold, as tuned programs do: by default the driver's pool releases
    /// its memory at each synchronisation. The setting affects only this process.
    pub fn tuned(gpu: &'a Gpu) -> Result<Self> {
        let (mut pool, mut keep) = (ptr::null_mut(), u64::MAX);
        // SAFETY: the pointers are valid, and the threshold is a `u64`.
        unsafe {
            gpu.cuda.cuDeviceGetDefaultMemPool(&mut pool, 0)?;
            let threshold = cu::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            gpu.cuda.cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast())?;
        }
        Ok(Self { gpu, pool })
    }
}

impl Allocator for MemAllocAsync<'_> {
    type Block = Owned;

    #[inline]
    fn alloc(&self, bytes: u64) -> Result<Owned> {
        let mut address = 0;
        // SAFETY: the stream is live, and the pointer is valid for the write.
        unsafe { self.gpu.cuda.cuMemAllocAsync(&mut address, bytes as usize, self.gpu.stream) }?;
        Ok(Owned(address))
    }

    #[inline]
    fn free(&self, block: Owned) -> Result<()> {
        // SAFETY: the block and the stream are live.
        Ok(unsafe { self.gpu.cuda.cuMemFreeAsync(block.0, self.gpu.stream) }?)
    }
}

impl Drop for MemAllocAsync<'_> {
    fn drop(&mut self) {
        let cuda = self.gpu.cuda;
        // SAFETY: the context is current, and the default pool lives as long as the context. A
        // failure shows when the next replay finds the memory still in use.
        _ = unsafe { cuda.cuCtxSynchronize().and_then(|()| cuda.cuMemPoolTrimTo(self.pool, 0)) };
    }
}

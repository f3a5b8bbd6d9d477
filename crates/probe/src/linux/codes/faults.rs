//! Work on bad addresses. What the driver does not refuse faults on the GPU, which the kernel log
//! records as an Xid, and a fleet's health checks may then take the card out of service.

use std::ptr;

use anyhow::Result;

use super::memory::BYTES;
use crate::linux::driver::{Driver, PAGE, on_gpu, page};
use crate::linux::runner::Probe;

pub const STRAY: Probe = Probe {
    name: "stray",
    cases: &[
        ("before access", |driver| {
            let gpu = driver.start()?;
            let base = gpu.reserve(PAGE)?;
            gpu.map(base, PAGE)?;
            ask!(gpu, cuMemcpyHtoD_v2(base, BYTES.as_ptr().cast(), 16));
            Ok(())
        }),
        ("past the end", |driver| {
            let gpu = driver.start()?;
            let end = page(gpu.two_mappings()?, 4);
            ask!(gpu, cuMemcpyHtoD_v2(end - 8, BYTES.as_ptr().cast(), 16));
            Ok(())
        }),
        ("not mapped", |driver| {
            let gpu = driver.start()?;
            let hole = page(gpu.two_mappings()?, 16);
            ask!(gpu, cuMemcpyHtoD_v2(hole, BYTES.as_ptr().cast(), 16));
            ask!(gpu, cuMemsetD8Async(hole, 1, 16, gpu.stream));
            Ok(())
        }),
        ("misaligned", |driver| {
            let gpu = driver.start()?;
            let block: u64 = get!(gpu, cuMemAlloc_v2(PAGE))?;
            ask!(gpu, cuMemsetD16Async(block + 1, 1, 4, gpu.stream));
            ask!(gpu, cuMemsetD32Async(block + 2, 1, 4, gpu.stream));
            Ok(())
        }),
        ("past a block", |driver| {
            let gpu = driver.start()?;
            let block: u64 = get!(gpu, cuMemAlloc_v2(PAGE))?;
            ask!(gpu, cuMemcpyHtoD_v2(page(block, 1) - 8, BYTES.as_ptr().cast(), 16));
            Ok(())
        }),
    ],
};

pub const STICKY: Probe = Probe { name: "sticky", cases: &[("after a stray read", after_a_fault)] };

fn after_a_fault(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (base, event, block) = (gpu.two_mappings()?, gpu.event()?, get!(gpu, cuMemAlloc_v2(PAGE))?);
    let (spare, handle) = (gpu.reserve(PAGE)?, gpu.create(PAGE)?);
    let add = get!(gpu, cuModuleGetFunction(gpu.kernels?.module, c"add".as_ptr()))?;
    gpu.launch(add, [1, 1], &mut [spare, block, 4, 0])?;
    ask!(gpu, cuStreamSynchronize(gpu.stream));
    ask!(gpu, cuMemGetInfo_v2(&mut 0, &mut 0));
    ask!(gpu, cuMemCreate(&mut 0, PAGE, &on_gpu(), 0));
    ask!(gpu, cuMemUnmap(base, 2 * PAGE));
    ask!(gpu, cuMemRelease(handle));
    ask!(gpu, cuMemAddressFree(spare, PAGE));
    ask!(gpu, cuMemFree_v2(block));
    ask!(gpu, cuEventQuery(event));
    ask!(gpu, cuEventDestroy_v2(event));
    ask!(gpu, cuStreamDestroy_v2(gpu.stream));
    ask!(gpu, cuModuleUnload(gpu.kernels?.module));
    ask!(gpu, cuCtxPushCurrent_v2(gpu.context));
    ask!(gpu, cuCtxPopCurrent_v2(&mut ptr::null_mut()));
    ask!(gpu, cuDeviceGetCount(&mut 0));
    ask!(gpu, cuDevicePrimaryCtxRelease_v2(0));
    Ok(())
}

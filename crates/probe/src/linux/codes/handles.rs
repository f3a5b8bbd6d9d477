//! Streams, events and kernels: misused, with no context, and after a kernel's fault.

use std::ptr;

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, PAGE, code, on_gpu};
use crate::linux::runner::Probe;

pub const PROBE: Probe = Probe {
    name: "handles",
    cases: &[
        ("events", |driver| {
            let gpu = driver.start()?;
            let event = gpu.event()?;
            ask!(gpu, cuEventQuery(event), "never recorded");
            ask!(gpu, cuStreamWaitEvent(gpu.stream, event, 0), "never recorded");
            Ok(())
        }),
        ("streams", |driver| {
            let gpu = driver.start()?;
            call!(gpu, cuStreamDestroy_v2(gpu.stream))?;
            let next: CUstream = get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING))?;
            println!("a destroyed stream's handle is given out again = {}", next == gpu.stream);
            ask!(gpu, cuStreamDestroy_v2(ptr::null_mut()), "null");
            ask!(gpu, cuStreamDestroy_v2(CU_STREAM_PER_THREAD), "the per-thread stream");
            Ok(())
        }),
        ("kernels", kernels),
        ("no current context", no_current_context),
    ],
};

fn kernels(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let bad_body = c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry k() { oops; }";
    ask!(gpu, cuModuleLoadData(&mut ptr::null_mut(), c"hello".as_ptr().cast()), "not PTX");
    ask!(gpu, cuModuleLoadData(&mut ptr::null_mut(), bad_body.as_ptr().cast()), "a bad body");
    ask!(gpu, cuModuleGetFunction(&mut ptr::null_mut(), gpu.module, c"none".as_ptr()), "unknown");
    for (question, shape) in [("no blocks", [0, 1]), ("2048 threads", [1, 2048])] {
        println!("cuLaunchKernel, {question} = {}", code(gpu.launch(gpu.stall, shape, &mut [0])));
    }
    Ok(())
}

fn no_current_context(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (event, block) = (gpu.event()?, get!(gpu, cuMemAlloc_v2(PAGE))?);
    let pinned = get!(gpu, cuMemHostAlloc(4096, 0))?;
    call!(gpu, cuCtxSetCurrent(ptr::null_mut()))?;
    ask!(gpu, cuEventRecord(event, gpu.stream));
    ask!(gpu, cuEventQuery(event));
    ask!(gpu, cuStreamWaitEvent(gpu.stream, event, 0));
    ask!(gpu, cuMemsetD8Async(block, 0, 16, gpu.stream));
    ask!(gpu, cuStreamSynchronize(gpu.stream));
    ask!(gpu, cuMemFree_v2(block));
    ask!(gpu, cuMemFreeHost(pinned));
    ask!(gpu, cuEventDestroy_v2(event));
    ask!(gpu, cuStreamDestroy_v2(gpu.stream));
    Ok(())
}

pub const STICKY: Probe = Probe { name: "sticky", cases: &[("after a stray read", after_a_fault)] };

fn after_a_fault(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (base, event, block) = (gpu.two_mappings()?, gpu.event()?, get!(gpu, cuMemAlloc_v2(PAGE))?);
    let (spare, handle) = (gpu.reserve(PAGE)?, gpu.create(PAGE)?);
    let add = get!(gpu, cuModuleGetFunction(gpu.module, c"add".as_ptr()))?;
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
    ask!(gpu, cuModuleUnload(gpu.module));
    ask!(gpu, cuCtxPushCurrent_v2(gpu.context));
    ask!(gpu, cuCtxPopCurrent_v2(&mut ptr::null_mut()));
    ask!(gpu, cuDeviceGetCount(&mut 0));
    ask!(gpu, cuDevicePrimaryCtxRelease_v2(0));
    Ok(())
}

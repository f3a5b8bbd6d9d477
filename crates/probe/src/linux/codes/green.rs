//! How a green context's stream behaves in a program that uses the primary context.

use std::ptr;

use accel_device_sys::cuda::*;
use anyhow::Result;

use super::waits::waits;
use crate::linux::driver::{Driver, Gpu, PAGE, code};
use crate::linux::extra_functions::*;
use crate::linux::runner::Probe;

pub const PROBE: Probe = Probe {
    name: "green",
    cases: &[
        ("identity", |driver| on_a_green_stream(driver, identity)),
        ("events", |driver| on_a_green_stream(driver, events)),
        ("waits", |driver| on_a_green_stream(driver, what_waits)),
    ],
};

/// Calls `case` with a GPU whose stream is a green context's, and with that context. The primary
/// context stays current. If the driver cannot create them, that failure is the answer.
fn on_a_green_stream(driver: &Driver, case: fn(&Gpu, CUcontext) -> Result<()>) -> Result<()> {
    let mut gpu = driver.start()?;
    match green_stream(&gpu) {
        Ok((stream, green)) => {
            gpu.stream = stream;
            return case(&gpu, green);
        }
        Err(error) => println!("{} = {}", error.function(), code(Err(error))),
    }
    Ok(())
}

fn green_stream(gpu: &Gpu) -> Result<(CUstream, CUcontext), CallError> {
    let [mut whole, mut part, mut rest]: [CUdevResource; 3] = Default::default();
    call!(gpu, cuDeviceGetDevResource(0, &mut whole, CU_DEV_RESOURCE_TYPE_SM))?;
    // Real programs take a subset of the SMs. If the split fails, the probe takes them all.
    let mut groups = 1;
    let split =
        call!(gpu, cuDevSmResourceSplitByCount(&mut part, &mut groups, &whole, &mut rest, 0, 16));
    let resource = if split.is_ok() && groups == 1 { &mut part } else { &mut whole };
    let descriptor = get!(gpu, cuDevResourceGenerateDesc(resource, 1))?;
    let green = get!(gpu, cuGreenCtxCreate(descriptor, 0, CU_GREEN_CTX_DEFAULT_STREAM))?;
    let stream = get!(gpu, cuGreenCtxStreamCreate(green, CU_STREAM_NON_BLOCKING, 0))?;
    Ok((stream, get!(gpu, cuCtxFromGreenCtx(green))?))
}

fn identity(gpu: &Gpu, green: CUcontext) -> Result<()> {
    let mut context = ptr::null_mut();
    if ask!(gpu, cuStreamGetCtx(gpu.stream, &mut context)) {
        println!("it gives the primary context = {}", context == gpu.context);
        println!("it gives the green context = {}", context == green);
    }
    let mut green_handle = ptr::null_mut();
    if ask!(gpu, cuStreamGetCtx_v2(gpu.stream, &mut context, &mut green_handle)) {
        println!("its first output is the primary context = {}", context == gpu.context);
        println!("its second output is set = {}", !green_handle.is_null());
    }
    ask!(gpu, cuStreamGetId(gpu.stream, &mut 0));
    ask!(gpu, cuStreamIsCapturing(gpu.stream, &mut 0));
    ask!(gpu, cuStreamQuery(gpu.stream));
    ask!(gpu, cuMemsetD8Async(gpu.two_mappings()?, 1, 16, gpu.stream), "of mapped pages");
    if ask!(gpu, cuCtxPushCurrent_v2(green), "the green context") {
        ask!(gpu, cuCtxGetDevice(&mut 0), "under it");
        call!(gpu, cuCtxPopCurrent_v2(&mut ptr::null_mut()))?;
    }
    Ok(())
}

fn events(gpu: &Gpu, green: CUcontext) -> Result<()> {
    let (event, plain) = (gpu.event()?, get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING))?);
    call!(gpu, cuEventRecord(event, plain))?;
    ask!(gpu, cuStreamWaitEvent(gpu.stream, event, 0), "for a primary event");
    ask!(gpu, cuEventRecord(event, gpu.stream), "a primary event");

    call!(gpu, cuCtxPushCurrent_v2(green))?;
    let own = gpu.event();
    call!(gpu, cuCtxPopCurrent_v2(&mut ptr::null_mut()))?;
    let own = own?;
    if ask!(gpu, cuEventRecord(own, gpu.stream), "a green event") {
        ask!(gpu, cuStreamWaitEvent(plain, own, 0), "a primary stream for it");
    }
    ask!(gpu, cuEventRecord(own, plain), "a green event on a primary stream");
    Ok(())
}

/// The kernel runs on the green stream.
fn what_waits(gpu: &Gpu, _: CUcontext) -> Result<()> {
    let (event, block) = (gpu.event()?, get!(gpu, cuMemAlloc_v2(PAGE))?);
    waits(gpu, "cuCtxSynchronize of the primary context", || call!(gpu, cuCtxSynchronize()))?;
    waits(gpu, "a primary event that is recorded behind it", || {
        call!(gpu, cuEventRecord(event, gpu.stream))?;
        call!(gpu, cuEventSynchronize(event))
    })?;
    waits(gpu, "cuMemFree", || call!(gpu, cuMemFree_v2(block)))
}

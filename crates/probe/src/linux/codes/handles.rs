//! Streams, events and kernels: misused, and with no context.

use std::ptr;
use std::time::Duration;

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, Kernels, PAGE, code};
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
            ask!(gpu, cuStreamDestroy_v2(ptr::null_mut()), "null");
            ask!(gpu, cuStreamDestroy_v2(CU_STREAM_PER_THREAD), "the per-thread stream");
            Ok(())
        }),
        ("reuse when idle", |driver| reuse(driver, Duration::ZERO)),
        ("reuse when busy", |driver| reuse(driver, Duration::from_millis(200))),
        ("kernels", kernels),
        ("no current context", no_current_context),
    ],
};

/// Whether new streams get the handle of one that was destroyed with `work` still to do.
fn reuse(driver: &Driver, work: Duration) -> Result<()> {
    let gpu = driver.start()?;
    let id_of = |stream| {
        let mut id = 0;
        call!(gpu, cuStreamGetId(stream, &mut id)).map(|()| id)
    };
    let old_id = id_of(gpu.stream);
    if !work.is_zero() {
        gpu.stall(work)?;
    }
    call!(gpu, cuStreamDestroy_v2(gpu.stream))?;
    let streams = (0..16).map(|_| get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING)));
    let streams: Vec<CUstream> = streams.collect::<Result<_, _>>()?;
    println!("the next stream gets its handle = {}", streams[0] == gpu.stream);
    println!("one of the next 16 does = {}", streams.contains(&gpu.stream));
    match old_id {
        Ok(_) => println!("one gets its id = {}", streams.iter().any(|&it| id_of(it) == old_id)),
        Err(error) => println!("cuStreamGetId = {}", code(Err(error))),
    }
    Ok(())
}

fn kernels(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let Kernels { module, stall } = gpu.kernels?;
    let bad_body = c".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry k() { oops; }";
    ask!(gpu, cuModuleLoadData(&mut ptr::null_mut(), c"hello".as_ptr().cast()), "not PTX");
    ask!(gpu, cuModuleLoadData(&mut ptr::null_mut(), bad_body.as_ptr().cast()), "a bad body");
    ask!(gpu, cuModuleGetFunction(&mut ptr::null_mut(), module, c"none".as_ptr()), "unknown");
    for (question, shape) in [("no blocks", [0, 1]), ("2048 threads", [1, 2048])] {
        println!("cuLaunchKernel, {question} = {}", code(gpu.launch(stall, shape, &mut [0])));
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

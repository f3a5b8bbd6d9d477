//! What the driver's calls cost, in microseconds each.

mod pages;

use std::ptr;
use std::time::{Duration, Instant};

use accel_device_sys::cuda::*;
use anyhow::Result;

use super::driver::{Driver, MIB, PAGE};
use super::runner::Probe;

pub const CALLS: Probe = Probe {
    name: "costs",
    cases: &[
        ("start", start),
        ("small calls", small_calls),
        ("cuMemAllocAsync", warm_async),
        ("2 MiB", |driver| pages::by_size(driver, 2 * MIB)),
        ("20 MiB", |driver| pages::by_size(driver, 20 * MIB)),
        ("32 MiB", |driver| pages::by_size(driver, 32 * MIB)),
        ("64 MiB", |driver| pages::by_size(driver, 64 * MIB)),
        ("512 MiB", |driver| pages::by_size(driver, 512 * MIB)),
        ("flags", pages::by_flags),
        ("streams", streams),
    ],
};

/// This probe needs a process that has no other handles.
pub const LIVE_HANDLES: Probe = Probe { name: "live", cases: &[("2 MiB", pages::by_live_handles)] };

/// Makes `count` calls, each of which covers `pages` pages, and prints the mean time per page.
fn time(
    driver: &Driver,
    name: &str,
    (count, pages): (usize, usize),
    call: impl FnMut(usize) -> Result<(), CallError>,
) -> Result<()> {
    let start = Instant::now();
    let outcome = (0..count).try_for_each(call);
    let each = start.elapsed().as_secs_f64() * 1e6 / (count * pages) as f64;
    match outcome {
        Err(CallError::Missing { .. }) => println!("{name} = missing"),
        Err(error) => return Err(error.into()),
        Ok(()) if driver.is_simulated() => println!("{name} = simulated"),
        Ok(()) => println!("{name} = {each:.3} us"),
    }
    Ok(())
}

fn start(driver: &Driver) -> Result<()> {
    time(driver, "cuInit", (1, 1), |_| call!(driver, cuInit(0)))?;
    time(driver, "cuDevicePrimaryCtxRetain", (1, 1), |_| {
        call!(driver, cuDevicePrimaryCtxRetain(&mut ptr::null_mut(), 0))
    })?;
    let gpu = driver.start()?;
    time(driver, "cuMemAddressReserve of 320 GiB", (1, 1), |_| gpu.reserve(320 << 30).map(drop))
}

/// Times the driver's default pool once it has cached all the memory that is requested.
fn warm_async(driver: &Driver) -> Result<()> {
    const COUNT: usize = 1000;
    let gpu = driver.start()?;
    let (pool, mut keep) = (get!(gpu, cuDeviceGetDefaultMemPool(0))?, u64::MAX);
    let threshold = CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    call!(gpu, cuMemPoolSetAttribute(pool, threshold, (&raw mut keep).cast()))?;
    let alloc = |bytes| get!(gpu, cuMemAllocAsync(bytes, gpu.stream));
    let free = |block| call!(gpu, cuMemFreeAsync(block, gpu.stream));

    for bytes in [256, MIB, 64 * MIB] {
        let pair = |_| alloc(bytes).and_then(free);
        (0..COUNT).try_for_each(pair)?;
        call!(gpu, cuStreamSynchronize(gpu.stream))?;
        time(driver, &format!("allocate and free {bytes} bytes"), (COUNT, 1), pair)?;
    }
    for round in ["first", "again"] {
        let mut blocks = Vec::with_capacity(COUNT);
        time(driver, &format!("allocate {COUNT} of 64 KiB, {round}"), (COUNT, 1), |_| {
            alloc(64 << 10).map(|block| blocks.push(block))
        })?;
        time(driver, &format!("free them, {round}"), (COUNT, 1), |i| free(blocks[i]))?;
        call!(gpu, cuStreamSynchronize(gpu.stream))?;
    }
    Ok(call!(gpu, cuMemPoolTrimTo(pool, 0))?)
}

fn small_calls(driver: &Driver) -> Result<()> {
    const MANY: (usize, usize) = (2000, 1);
    let gpu = driver.start()?;
    let (event, other) = (gpu.event()?, get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING))?);
    time(driver, "cuMemGetInfo", (20, 1), |_| gpu.free_memory().map(drop))?;
    time(driver, "cuCtxGetCurrent", MANY, |_| call!(gpu, cuCtxGetCurrent(&mut ptr::null_mut())))?;
    for (name, stream) in [("a stream", other), ("the legacy stream", CU_STREAM_LEGACY)] {
        time(driver, &format!("cuStreamIsCapturing of {name}"), MANY, |_| {
            call!(gpu, cuStreamIsCapturing(stream, &mut 0))
        })?;
        time(driver, &format!("cuStreamGetId of {name}"), MANY, |_| {
            call!(gpu, cuStreamGetId(stream, &mut 0))
        })?;
        time(driver, &format!("cuStreamGetCtx of {name}"), MANY, |_| {
            call!(gpu, cuStreamGetCtx(stream, &mut ptr::null_mut()))
        })?;
    }
    time(driver, "push and pop a context", MANY, |_| {
        call!(gpu, cuCtxPushCurrent_v2(gpu.context))?;
        call!(gpu, cuCtxPopCurrent_v2(&mut ptr::null_mut()))
    })?;
    time(driver, "create and destroy an event", MANY, |_| {
        gpu.event().and_then(|event| call!(gpu, cuEventDestroy_v2(event)))
    })?;
    time(driver, "record an event and have a stream wait", MANY, |_| {
        call!(gpu, cuEventRecord(event, gpu.stream))?;
        call!(gpu, cuStreamWaitEvent(other, event, 0))
    })?;
    call!(gpu, cuCtxSynchronize())?;
    time(driver, "cuEventQuery when done", MANY, |_| call!(gpu, cuEventQuery(event)))?;
    time(driver, "cuStreamSynchronize when idle", MANY, |_| {
        call!(gpu, cuStreamSynchronize(other))
    })?;
    time(driver, "cuCtxSynchronize when idle", MANY, |_| call!(gpu, cuCtxSynchronize()))?;
    time(driver, "cuMemHostAlloc of 32 MiB", (4, 1), |_| {
        call!(gpu, cuMemHostAlloc(&mut ptr::null_mut(), 16 * PAGE, CU_MEMHOSTALLOC_PORTABLE))
    })?;
    time(driver, "launch a kernel and wait", (200, 1), |_| {
        gpu.stall(Duration::ZERO)?;
        call!(gpu, cuStreamSynchronize(gpu.stream))
    })
}

fn streams(driver: &Driver) -> Result<()> {
    const COUNT: usize = 2000;
    let gpu = driver.start()?;
    let (before, mut streams) = (gpu.free_memory()?, vec![ptr::null_mut(); COUNT]);
    time(driver, "cuStreamCreate", (COUNT, 1), |i| {
        call!(gpu, cuStreamCreate(&mut streams[i], CU_STREAM_NON_BLOCKING))
    })?;
    let each = before.saturating_sub(gpu.free_memory()?) / COUNT;
    println!("device memory for each stream = {each} bytes");
    time(driver, "cuStreamDestroy", (COUNT, 1), |i| call!(gpu, cuStreamDestroy_v2(streams[i])))
}

//! What the driver's calls cost, in microseconds each.

use std::ptr;
use std::time::{Duration, Instant};

use accel_device_sys::cuda::*;
use anyhow::Result;

use super::driver::{Driver, Gpu, MIB, PAGE, READ_WRITE};
use super::runner::Probe;

pub const PROBE: Probe = Probe {
    name: "costs",
    cases: &[
        ("start", start),
        ("2 MiB", |driver| pages(driver, 2 * MIB)),
        ("20 MiB", |driver| pages(driver, 20 * MIB)),
        ("32 MiB", |driver| pages(driver, 32 * MIB)),
        ("64 MiB", |driver| pages(driver, 64 * MIB)),
        ("512 MiB", |driver| pages(driver, 512 * MIB)),
        ("small calls", small_calls),
        ("streams", streams),
    ],
};

/// Prints the time of `count` calls, shared among `pages` if one call serves that many.
fn time(
    driver: &Driver,
    name: &str,
    (count, pages): (usize, usize),
    call: impl FnMut(usize) -> Result<(), CallError>,
) -> Result<()> {
    let start = Instant::now();
    (0..count).try_for_each(call)?;
    let each = start.elapsed().as_secs_f64() * 1e6 / (count * pages) as f64;
    match driver.is_simulated() {
        true => println!("{name} = simulated"),
        false => println!("{name} = {each:.2} us"),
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

fn pages(driver: &Driver, size: usize) -> Result<()> {
    let gpu = driver.start()?;
    let count = (gpu.free_memory()? / 4 / size).clamp(1, 64);
    let base = gpu.reserve(count * size)?;
    // The first round also pays for the page tables.
    for round in ["first", "again"] {
        pages_once(&gpu, round, base, size, count)?;
    }
    let mut blocks = vec![0; count];
    time(driver, "cuMemAlloc", (count, 1), |i| call!(gpu, cuMemAlloc_v2(&mut blocks[i], size)))?;
    time(driver, "cuMemFree", (count, 1), |i| call!(gpu, cuMemFree_v2(blocks[i])))
}

fn pages_once(gpu: &Gpu, round: &str, base: u64, size: usize, count: usize) -> Result<()> {
    type Call<'a> = &'a mut dyn FnMut(usize) -> Result<(), CallError>;
    let each = |name, call: Call| time(gpu, &format!("{name}, {round}"), (count, 1), call);
    let once = |name, call: Call| {
        time(gpu, &format!("{name} of all, per page, {round}"), (1, count), call)
    };
    let at = |index: usize| base + (index * size) as u64;

    let mut handles = Vec::with_capacity(count);
    each("cuMemCreate", &mut |_| gpu.create(size).map(|handle| handles.push(handle)))?;
    let mut map = |i| call!(gpu, cuMemMap(at(i), size, 0, handles[i], 0));
    each("cuMemMap", &mut map)?;
    each("cuMemSetAccess", &mut |i| call!(gpu, cuMemSetAccess(at(i), size, &READ_WRITE, 1)))?;
    each("cuMemUnmap", &mut |i| call!(gpu, cuMemUnmap(at(i), size)))?;
    (0..count).try_for_each(map)?;
    once("cuMemSetAccess", &mut |_| {
        call!(gpu, cuMemSetAccess(base, count * size, &READ_WRITE, 1))
    })?;
    once("cuMemUnmap", &mut |_| call!(gpu, cuMemUnmap(base, count * size)))?;
    each("cuMemRelease", &mut |i| call!(gpu, cuMemRelease(handles[i])))
}

fn small_calls(driver: &Driver) -> Result<()> {
    const MANY: (usize, usize) = (2000, 1);
    let gpu = driver.start()?;
    let (event, other) = (gpu.event()?, get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING))?);
    time(driver, "cuMemGetInfo", (20, 1), |_| gpu.free_memory().map(drop))?;
    time(driver, "cuCtxGetCurrent", MANY, |_| call!(gpu, cuCtxGetCurrent(&mut ptr::null_mut())))?;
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
    time(driver, "launch a kernel and wait", (200, 1), |_| {
        gpu.stall(Duration::ZERO)?;
        call!(gpu, cuStreamSynchronize(gpu.stream))
    })?;
    time(driver, "cuStreamSynchronize when idle", MANY, |_| {
        call!(gpu, cuStreamSynchronize(other))
    })?;
    time(driver, "cuCtxSynchronize when idle", MANY, |_| call!(gpu, cuCtxSynchronize()))?;
    time(driver, "cuMemHostAlloc of 32 MiB", (4, 1), |_| {
        call!(gpu, cuMemHostAlloc(&mut ptr::null_mut(), 16 * PAGE, CU_MEMHOSTALLOC_PORTABLE))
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

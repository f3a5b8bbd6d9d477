//! Which calls block until an unrelated kernel has finished.

use std::time::Duration;

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, Gpu, PAGE, READ_WRITE, code, page};
use crate::linux::runner::Probe;

/// Far longer than any of these calls takes on an idle GPU.
const KERNEL: Duration = Duration::from_millis(200);

pub const PROBE: Probe = Probe { name: "waits", cases: &[("pages", pages), ("others", others)] };

fn pages(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (base, handle) = (gpu.two_mappings()?, gpu.create(PAGE)?);
    let (at, spare) = (page(base, 8), gpu.reserve(PAGE)?);
    waits(&gpu, "cuMemAddressReserve", || gpu.reserve(PAGE).map(drop))?;
    waits(&gpu, "cuMemCreate", || gpu.create(PAGE).map(drop))?;
    waits(&gpu, "cuMemMap", || call!(gpu, cuMemMap(at, PAGE, 0, handle, 0)))?;
    waits(&gpu, "cuMemSetAccess", || call!(gpu, cuMemSetAccess(at, PAGE, &READ_WRITE, 1)))?;
    waits(&gpu, "cuMemUnmap", || call!(gpu, cuMemUnmap(at, PAGE)))?;
    waits(&gpu, "cuMemRelease", || call!(gpu, cuMemRelease(handle)))?;
    waits(&gpu, "cuMemUnmap of a released handle", || call!(gpu, cuMemUnmap(base, 2 * PAGE)))?;
    waits(&gpu, "cuMemAddressFree", || call!(gpu, cuMemAddressFree(spare, PAGE)))
}

fn others(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (mut block, mut host, bytes) = (0, std::ptr::null_mut(), 16 * PAGE);
    waits(&gpu, "cuMemAlloc", || call!(gpu, cuMemAlloc_v2(&mut block, bytes)))?;
    waits(&gpu, "cuMemFree", || call!(gpu, cuMemFree_v2(block)))?;
    waits(&gpu, "cuMemHostAlloc", || call!(gpu, cuMemHostAlloc(&mut host, bytes, 0)))?;
    waits(&gpu, "cuMemFreeHost", || call!(gpu, cuMemFreeHost(host)))?;
    waits(&gpu, "cuMemGetInfo", || gpu.free_memory().map(drop))?;
    waits(&gpu, "cuStreamSynchronize of the legacy stream", || {
        call!(gpu, cuStreamSynchronize(CU_STREAM_LEGACY))
    })?;
    // The control: this call must be seen to wait.
    waits(&gpu, "cuCtxSynchronize", || call!(gpu, cuCtxSynchronize()))
}

/// Makes the call while `gpu.stream` runs a kernel.
pub fn waits(gpu: &Gpu, name: &str, call: impl FnOnce() -> Result<(), CallError>) -> Result<()> {
    gpu.stall(KERNEL)?;
    let status = code(call());
    let finished = call!(gpu, cuStreamQuery(gpu.stream)).is_ok();
    println!("{name} = {status}, {}", if finished { "waits" } else { "does not wait" });
    Ok(call!(gpu, cuStreamSynchronize(gpu.stream))?)
}

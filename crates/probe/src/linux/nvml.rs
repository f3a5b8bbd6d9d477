//! What NVML counts as used memory. If that included the driver's reserve, no GPU would look free.

use std::ffi::CString;
use std::{env, ptr};

use accel_device_sys::nvml::*;
use anyhow::{Context, Result};

use super::codes::start::first_uuid;
use super::driver::{Driver, MIB, open_installed};
use super::runner::Probe;

pub const PROBE: Probe = Probe { name: "nvml", cases: &[("memory", memory)] };

fn memory(driver: &Driver) -> Result<()> {
    // SAFETY: the file is NVML.
    let open = |path: &str| unsafe { Library::open(path) };
    let library = match env::var("ACCEL_NVML_LIBRARY").ok().filter(|path| !path.is_empty()) {
        Some(chosen) => open(&chosen).map_err(|why| why.to_string()),
        None if driver.is_simulated() => Err("the simulated driver has none".to_owned()),
        None => open_installed("libnvidia-ml.so.1", open).map_err(|why| why.to_string()),
    };
    let nvml = match library {
        Ok(nvml) => nvml,
        Err(why) => {
            println!("the library = {why}");
            return Ok(());
        }
    };
    // SAFETY: the call takes no argument.
    unsafe { nvml.nvmlInit_v2() }.context("nvmlInit")?;
    // Another process finds it, so that this one has not yet started CUDA.
    let uuid = CString::new(format!("GPU-{}", first_uuid()?))?;
    let mut device = ptr::null_mut();
    // SAFETY: both pointers are valid for the call.
    unsafe { nvml.nvmlDeviceGetHandleByUUID(uuid.as_ptr(), &mut device) }
        .context("nvmlDeviceGetHandleByUUID")?;

    report(nvml, device, "idle");
    call!(driver, cuInit(0))?;
    report(nvml, device, "after cuInit");
    let gpu = driver.start()?;
    report(nvml, device, "with a context");
    get!(gpu, cuMemAlloc_v2(1024 * MIB))?;
    report(nvml, device, "with 1024 MiB more");
    println!("cuMemGetInfo's free MiB = {}", gpu.free_memory()? / MIB);
    println!("this process = {}", std::process::id());
    Ok(())
}

fn report(nvml: Library, device: nvmlDevice_t, stage: &str) {
    let mib = |bytes: u64| bytes / MIB as u64;
    let mut memory = nvmlMemory_v2_t { version: nvmlMemory_v2, ..Default::default() };
    // SAFETY: the handle is live, and the struct states its version.
    match unsafe { nvml.nvmlDeviceGetMemoryInfo_v2(device, &mut memory) } {
        Ok(()) => {
            let nvmlMemory_v2_t { total, reserved, free, used, .. } = memory;
            let sizes = [total, reserved, used, free].map(mib);
            println!("{stage}, total, reserved, used and free MiB = {sizes:?}");
            // The four figures may be rounded separately, so the sum is compared loosely.
            let is_apart = mib(total.abs_diff(reserved + used + free)) < mib(reserved) / 2;
            println!("{stage}, used leaves out reserved = {is_apart}");
        }
        Err(status) => println!("{stage}, nvmlDeviceGetMemoryInfo_v2 = {status}"),
    }

    let mut processes = [nvmlProcessInfo_v2_t::default(); 256];
    let (mut count, room) = (processes.len() as u32, processes.as_mut_ptr());
    // SAFETY: the handle is live, and the array has room for `count` entries.
    let listed = unsafe { nvml.nvmlDeviceGetComputeRunningProcesses_v2(device, &mut count, room) };
    let entries = processes.iter().take(count as usize).map(|it| (it.pid, mib(it.usedGpuMemory)));
    match listed {
        Ok(()) => println!("{stage}, pids and MiB = {:?}", entries.collect::<Vec<_>>()),
        Err(status) => println!("{stage}, pids and MiB = {status}"),
    }
}

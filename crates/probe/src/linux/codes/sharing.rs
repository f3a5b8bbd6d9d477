//! One physical handle mapped again at a new address, at two addresses, and for other devices and
//! processes.

use std::ffi::{c_int, c_void};
use std::{fs, ptr};

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, Flags, Gpu, PAGE, READ_WRITE, code, page};
use crate::linux::extra_functions::*;
use crate::linux::runner::Probe;

const POSIX: CUmemAllocationHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

pub const PROBE: Probe = Probe {
    name: "sharing",
    cases: &[
        ("mapped again", mapped_again),
        ("two addresses", two_addresses),
        ("attributes", attributes),
        ("RDMA and POSIX", |driver| flagged(driver, Flags::BOTH)),
        ("RDMA", |driver| flagged(driver, Flags::RDMA)),
        ("POSIX", |driver| flagged(driver, Flags::POSIX)),
        ("no flag", |driver| flagged(driver, Flags::NONE)),
    ],
};

/// Maps a page, grants access and prints both statuses. Returns whether the page is usable.
fn map(gpu: &Gpu, address: u64, handle: u64, which: &str) -> bool {
    ask!(gpu, cuMemMap(address, PAGE, 0, handle, 0), which)
        && ask!(gpu, cuMemSetAccess(address, PAGE, &READ_WRITE, 1), which)
}

fn write(gpu: &Gpu, address: u64, word: u32) -> Result<(), CallError> {
    call!(gpu, cuMemsetD32Async(address, word, 1, gpu.stream))?;
    call!(gpu, cuStreamSynchronize(gpu.stream))
}

fn holds(gpu: &Gpu, address: u64, word: u32) -> Result<bool, CallError> {
    let mut found = 0u32;
    call!(gpu, cuMemcpyDtoH_v2((&raw mut found).cast(), address, 4)).map(|()| found == word)
}

/// Reserves four pages, maps the first and writes 7 to its first word. Returns the address and the
/// handle.
fn a_written_page(gpu: &Gpu) -> Result<(u64, u64), CallError> {
    let (base, handle) = (gpu.reserve(4 * PAGE)?, gpu.create(PAGE)?);
    call!(gpu, cuMemMap(base, PAGE, 0, handle, 0))?;
    call!(gpu, cuMemSetAccess(base, PAGE, &READ_WRITE, 1))?;
    write(gpu, base, 7).map(|()| (base, handle))
}

fn mapped_again(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (base, handle) = a_written_page(&gpu)?;
    for (address, which) in [(base, "at the same address"), (page(base, 2), "at another")] {
        call!(gpu, cuMemUnmap(base, PAGE))?;
        if !map(&gpu, address, handle, which) {
            break;
        }
        println!("the data is kept, {which} = {}", holds(&gpu, address, 7)?);
    }
    Ok(())
}

fn two_addresses(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (first, handle) = a_written_page(&gpu)?;
    let second = page(first, 2);
    if map(&gpu, second, handle, "a second time") {
        println!("the second shows the data = {}", holds(&gpu, second, 7)?);
        write(&gpu, second, 8)?;
        println!("the first shows a write to the second = {}", holds(&gpu, first, 8)?);
        ask!(gpu, cuMemUnmap(first, PAGE), "the first");
        println!("the second then keeps the data = {}", holds(&gpu, second, 8)?);
    }
    Ok(())
}

fn attributes(driver: &Driver) -> Result<()> {
    call!(driver, cuInit(0))?;
    for (name, attribute) in [
        ("RDMA", CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED),
        ("POSIX", CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED),
    ] {
        let value = get!(driver, cuDeviceGetAttribute(attribute, 0));
        println!("{name} is advertised = {}", shown(value));
    }
    Ok(())
}

fn flagged(driver: &Driver, flags: Flags) -> Result<()> {
    let gpu = driver.start()?;
    let (properties, base, mut handle) = (flags.properties(), gpu.reserve(4 * PAGE)?, 0);
    let least = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
    println!(
        "granularity = {}",
        shown(get!(gpu, cuMemGetAllocationGranularity(&properties, least)))
    );
    if !ask!(gpu, cuMemCreate(&mut handle, PAGE, &properties, 0))
        || !map(&gpu, base, handle, "the page")
    {
        return Ok(());
    }
    // A pool has thousands of pages, and a process often only 1,024 descriptors.
    let before = open_descriptors()?;
    for _ in 0..8 {
        get!(gpu, cuMemCreate(PAGE, &properties, 0))?;
    }
    println!("descriptors that 8 more pages take = {}", open_descriptors()? - before);

    let kept = get!(gpu, cuMemGetAllocationPropertiesFromHandle(handle));
    let rdma = kept.map(|it| it.allocFlags.gpuDirectRDMACapable);
    println!("the handle's RDMA flag = {}", shown(rdma));
    println!("the handle's types = {}", shown(kept.map(|it| it.requestedHandleTypes)));
    for (name, attribute) in [
        ("RDMA flag", CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE),
        ("types", CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES),
    ] {
        // The value is wide enough for either result.
        let mut value = 0u64;
        let status = call!(gpu, cuPointerGetAttribute((&raw mut value).cast(), attribute, base));
        println!("the pointer's {name} = {}", shown(status.map(|()| value)));
    }
    export(&gpu, base, handle)
}

fn export(gpu: &Gpu, base: u64, handle: u64) -> Result<()> {
    let (mut descriptor, mut imported): (c_int, _) = (-1, 0);
    write(gpu, base, 7)?;
    if !ask!(gpu, cuMemExportToShareableHandle((&raw mut descriptor).cast(), handle, POSIX, 0)) {
        return Ok(());
    }
    let shared: *mut c_void = ptr::without_provenance_mut(descriptor as usize);
    if ask!(gpu, cuMemImportFromShareableHandle(&mut imported, shared, POSIX))
        && map(gpu, page(base, 2), imported, "the import")
    {
        println!("the import shows the data = {}", holds(gpu, page(base, 2), 7)?);
    }
    Ok(())
}

fn open_descriptors() -> Result<isize> {
    Ok(fs::read_dir("/proc/self/fd")?.count().cast_signed())
}

/// Formats the value, or the failed call's status.
fn shown(outcome: Result<impl ToString, CallError>) -> String {
    outcome.map_or_else(|error| format!("status {}", code(Err(error))), |value| value.to_string())
}

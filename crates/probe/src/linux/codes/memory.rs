//! Which misuses of memory the driver refuses, and with what.

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, MIB, PAGE, READ_WRITE, on_gpu, page};
use crate::linux::runner::Probe;

const TOO_MUCH: usize = 1 << 42;
pub const BYTES: &[u8; 16] = &[1; 16];

pub const MAPPING: Probe = Probe {
    name: "mapping",
    cases: &[
        ("sizes", sizes),
        ("map", map),
        ("grant", grant),
        ("unmap", unmap),
        ("free addresses", free_addresses),
        ("across mappings", across_mappings),
    ],
};

fn sizes(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    for (name, which) in [
        ("least", CU_MEM_ALLOC_GRANULARITY_MINIMUM),
        ("recommended", CU_MEM_ALLOC_GRANULARITY_RECOMMENDED),
    ] {
        let bytes: usize = get!(gpu, cuMemGetAllocationGranularity(&on_gpu(), which))?;
        println!("{name} granularity = {bytes}");
    }
    ask!(gpu, cuMemAddressReserve(&mut 0, 0, 0, 0, 0), "no bytes");
    ask!(gpu, cuMemAddressReserve(&mut 0, 4096, 0, 0, 0), "one page of the host");
    ask!(gpu, cuMemAddressReserve(&mut 0, PAGE, 3, 0, 0), "an odd alignment");
    ask!(gpu, cuMemCreate(&mut 0, MIB, &on_gpu(), 0), "half a page");
    ask!(gpu, cuMemCreate(&mut 0, TOO_MUCH, &on_gpu(), 0), "more than the GPU has");
    for power in [40, 42, 44, 46, 48] {
        let mut base = 0;
        if ask!(gpu, cuMemAddressReserve(&mut base, 1 << power, 0, 0, 0), &format!("2^{power}")) {
            call!(gpu, cuMemAddressFree(base, 1 << power))?;
        }
    }
    Ok(())
}

fn map(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    // A fresh range and handle each time, since one question's success would change the next.
    for (question, at, bytes, offset) in [
        ("off the granularity", page(0, 8) + MIB as u64, 2 * PAGE, 0),
        ("part of a handle", page(0, 8), PAGE, 0),
        ("at an offset in the handle", page(0, 8), PAGE, PAGE),
        ("more than the handle", page(0, 8), 3 * PAGE, 0),
        ("past the reservation", page(0, 31), 2 * PAGE, 0),
        ("over a mapping", 0, 2 * PAGE, 0),
    ] {
        let (base, handle) = (gpu.two_mappings()?, gpu.create(2 * PAGE)?);
        ask!(gpu, cuMemMap(base + at, bytes, offset, handle, 0), question);
    }
    Ok(())
}

fn grant(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    for (question, pages) in [("part of a mapping", 1), ("two mappings", 4), ("past them", 6)] {
        let base = gpu.reserve(32 * PAGE)?;
        gpu.map(base, 2 * PAGE)?;
        gpu.map(page(base, 2), 2 * PAGE)?;
        ask!(gpu, cuMemSetAccess(base, pages * PAGE, &READ_WRITE, 1), question);
    }
    Ok(())
}

fn unmap(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    for (question, first, pages) in [
        ("the front of a mapping", 0, 1),
        ("the back of a mapping", 1, 1),
        ("a mapping and a half", 0, 3),
        ("two mappings", 0, 4),
        ("two mappings and a gap", 0, 6),
        ("nothing that is mapped", 16, 1),
    ] {
        let base = gpu.two_mappings()?;
        ask!(gpu, cuMemUnmap(page(base, first), pages * PAGE), question);
    }
    Ok(())
}

fn free_addresses(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let (empty, mapped) = (gpu.reserve(2 * PAGE)?, gpu.two_mappings()?);
    ask!(gpu, cuMemAddressFree(empty, PAGE), "half of a reservation");
    ask!(gpu, cuMemAddressFree(mapped, 32 * PAGE), "still mapped");
    let mapped = gpu.two_mappings()?;
    ask!(gpu, cuMemFree_v2(mapped), "a mapping");
    Ok(())
}

fn across_mappings(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    let base = gpu.two_mappings()?;
    ask!(gpu, cuMemcpyHtoD_v2(page(base, 2) - 8, BYTES.as_ptr().cast(), 16));
    ask!(gpu, cuMemsetD8Async(base, 1, 4 * PAGE, gpu.stream));
    let other = gpu.two_mappings()?;
    ask!(gpu, cuMemcpyAsync(other, base, 4 * PAGE, gpu.stream));
    Ok(())
}

pub const PLAIN: Probe = Probe {
    name: "memory",
    cases: &[
        ("alloc", |driver| {
            let gpu = driver.start()?;
            ask!(gpu, cuMemAlloc_v2(&mut 0, 0), "no bytes");
            ask!(gpu, cuMemAlloc_v2(&mut 0, TOO_MUCH), "more than the GPU has");
            ask!(gpu, cuMemAlloc_v2(&mut 0, usize::MAX), "the largest size");
            Ok(())
        }),
        ("free", |driver| {
            let gpu = driver.start()?;
            let block: u64 = get!(gpu, cuMemAlloc_v2(PAGE))?;
            ask!(gpu, cuMemFree_v2(0), "null");
            ask!(gpu, cuMemFree_v2(block + 256), "inside a block");
            ask!(gpu, cuMemFree_v2(block), "a block");
            ask!(gpu, cuMemFree_v2(block), "that block again");
            Ok(())
        }),
        ("copies", |driver| {
            let gpu = driver.start()?;
            let block: u64 = get!(gpu, cuMemAlloc_v2(PAGE))?;
            ask!(gpu, cuMemcpyHtoD_v2(0, BYTES.as_ptr().cast(), 0), "no bytes to null");
            ask!(gpu, cuMemcpyDtoDAsync_v2(block, block + 8, 64, gpu.stream), "overlapping");
            Ok(())
        }),
    ],
};

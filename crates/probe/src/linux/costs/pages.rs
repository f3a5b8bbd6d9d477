//! The virtual memory calls: by page size, by the flags of a page, and by the number of live
//! handles.

use std::time::{Duration, Instant};

use accel_device_sys::cuda::*;
use anyhow::Result;

use super::time;
use crate::linux::driver::{Driver, Flags, Gpu, MIB, PAGE, READ_WRITE, code, page};

/// Each figure is the mean over this many pages.
const SAMPLE: usize = 64;

pub fn by_size(driver: &Driver, size: usize) -> Result<()> {
    let gpu = driver.start()?;
    let range = Range::reserve(&gpu, size)?;
    // The first round also pays for the page tables.
    for round in ["first", "again"] {
        range.time_each_call(Flags::NONE, round)?;
    }
    let (count, mut blocks) = (range.count, vec![0; range.count]);
    time(driver, "cuMemAlloc", (count, 1), |i| call!(gpu, cuMemAlloc_v2(&mut blocks[i], size)))?;
    time(driver, "cuMemFree", (count, 1), |i| call!(gpu, cuMemFree_v2(blocks[i])))
}

pub fn by_flags(driver: &Driver) -> Result<()> {
    let gpu = driver.start()?;
    for size in [2 * MIB, 32 * MIB] {
        let range = Range::reserve(&gpu, size)?;
        // The first mapping builds the range's page tables, so it is timed apart.
        range.time_each_call(Flags::NONE, &format!("{} MiB, first", size / MIB))?;
        for flags in [Flags::NONE, Flags::RDMA, Flags::POSIX, Flags::BOTH] {
            let label = format!("{} MiB, {}", size / MIB, flags.name);
            match get!(gpu, cuMemCreate(size, &flags.properties(), 0)) {
                Ok(handle) => {
                    call!(gpu, cuMemRelease(handle))?;
                    range.time_each_call(flags, &label)?;
                }
                Err(refusal) => println!("cuMemCreate, {label} = status {}", code(Err(refusal))),
            }
        }
    }
    Ok(())
}

/// The live pages are mapped and accessible, as a pool's are.
pub fn by_live_handles(driver: &Driver) -> Result<()> {
    /// If the cost grows with the number of handles, the largest count may take too long to reach.
    const GROWTH_LIMIT: Duration = Duration::from_secs(10);
    let gpu = driver.start()?;
    let levels: &[usize] =
        if gpu.is_simulated() { &[0, 64] } else { &[0, 256, 1024, 4096, 8192, 16384] };
    let room = gpu.free_memory()? / 2 / PAGE;
    let (range, base) = (Range::reserve(&gpu, PAGE)?, gpu.reserve(room.max(1) * PAGE)?);
    range.time_each_call(Flags::NONE, "first")?;

    let (start, mut live) = (Instant::now(), 0);
    for &level in levels {
        while live < level.min(room) && start.elapsed() < GROWTH_LIMIT {
            let address = page(base, live as u64);
            call!(gpu, cuMemMap(address, PAGE, 0, gpu.create(PAGE)?, 0))?;
            call!(gpu, cuMemSetAccess(address, PAGE, &READ_WRITE, 1))?;
            live += 1;
        }
        range.time_each_call(Flags::NONE, &format!("{live} live"))?;
        if live < level {
            break;
        }
    }
    Ok(())
}

/// Addresses for `count` pages of `size`, which are unmapped between rounds.
struct Range<'a> {
    gpu: &'a Gpu<'a>,
    base: u64,
    size: usize,
    count: usize,
}

impl<'a> Range<'a> {
    fn reserve(gpu: &'a Gpu, size: usize) -> Result<Self> {
        let count = (gpu.free_memory()? / 4 / size).clamp(1, SAMPLE);
        Ok(Self { gpu, base: gpu.reserve(count * size)?, size, count })
    }

    fn time_each_call(&self, flags: Flags, label: &str) -> Result<()> {
        type Call<'a> = &'a mut dyn FnMut(usize) -> Result<(), CallError>;
        let Self { gpu, base, size, count } = *self;
        let each = |name, call: Call| time(gpu, &format!("{name}, {label}"), (count, 1), call);
        let once = |name, call: Call| {
            time(gpu, &format!("{name} of all, per page, {label}"), (1, count), call)
        };
        let at = |index: usize| base + (index * size) as u64;

        let (properties, mut handles) = (flags.properties(), vec![0; count]);
        each("cuMemCreate", &mut |i| {
            call!(gpu, cuMemCreate(&mut handles[i], size, &properties, 0))
        })?;
        let mut map = |i| call!(gpu, cuMemMap(at(i), size, 0, handles[i], 0));
        each("cuMemMap", &mut map)?;
        each("cuMemSetAccess", &mut |i| call!(gpu, cuMemSetAccess(at(i), size, &READ_WRITE, 1)))?;
        each("cuMemUnmap", &mut |i| call!(gpu, cuMemUnmap(at(i), size)))?;
        each("cuMemMap again", &mut map)?;
        once("cuMemSetAccess", &mut |_| {
            call!(gpu, cuMemSetAccess(base, count * size, &READ_WRITE, 1))
        })?;
        once("cuMemUnmap", &mut |_| call!(gpu, cuMemUnmap(base, count * size)))?;
        each("cuMemRelease", &mut |i| call!(gpu, cuMemRelease(handles[i])))
    }
}

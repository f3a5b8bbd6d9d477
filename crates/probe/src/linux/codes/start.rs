//! Starting the driver: before a context, in a forked child, and under `CUDA_VISIBLE_DEVICES`.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::{env, io, ptr, thread};

use accel_device_sys::cuda::*;
use anyhow::{Context, Result, ensure};

use crate::linux::driver::{Driver, PAGE, READ_WRITE, code, on_gpu};
use crate::linux::runner::{Probe, this_program};

pub const NO_CONTEXT: Probe = Probe { name: "start", cases: &[("no context", no_context)] };

fn no_context(driver: &Driver) -> Result<()> {
    ask!(driver, cuDeviceGetCount(&mut 0), "before cuInit");
    call!(driver, cuInit(0))?;
    ask!(driver, cuMemGetInfo_v2(&mut 0, &mut 0));
    ask!(driver, cuMemAlloc_v2(&mut 0, 256));
    ask!(driver, cuMemHostAlloc(&mut ptr::null_mut(), 4096, 0));
    ask!(driver, cuStreamCreate(&mut ptr::null_mut(), CU_STREAM_NON_BLOCKING));
    ask!(driver, cuEventCreate(&mut ptr::null_mut(), CU_EVENT_DISABLE_TIMING));
    ask!(driver, cuStreamSynchronize(CU_STREAM_LEGACY));
    ask!(driver, cuCtxSynchronize());
    ask!(driver, cuCtxPopCurrent_v2(&mut ptr::null_mut()));
    ask!(driver, cuDevicePrimaryCtxRelease_v2(0));
    ask!(driver, cuMemGetAllocationGranularity(&mut 0, &on_gpu(), 0));
    let (mut base, mut handle) = (0, 0);
    let reserved = ask!(driver, cuMemAddressReserve(&mut base, PAGE, 0, 0, 0));
    let created = ask!(driver, cuMemCreate(&mut handle, PAGE, &on_gpu(), 0));
    if reserved && created && ask!(driver, cuMemMap(base, PAGE, 0, handle, 0)) {
        ask!(driver, cuMemSetAccess(base, PAGE, &READ_WRITE, 1));
        ask!(driver, cuMemUnmap(base, PAGE));
        ask!(driver, cuMemRelease(handle));
        ask!(driver, cuMemAddressFree(base, PAGE));
    }
    Ok(())
}

/// The cases share a process, so each must initialise more of the driver than the one before.
pub const FORK: Probe = Probe {
    name: "fork",
    cases: &[
        ("after loading", in_a_child),
        ("after cuInit", |driver| {
            call!(driver, cuInit(0))?;
            in_a_child(driver)
        }),
        ("after a context", |driver| driver.start().and_then(|_| in_a_child(driver))),
    ],
};

fn in_a_child(driver: &Driver) -> Result<()> {
    // SAFETY: no other thread of ours holds a lock, and the child leaves without unwinding.
    let child = unsafe { libc::fork() };
    ensure!(child >= 0, "cannot fork: {}", io::Error::last_os_error());
    if child == 0 {
        // SAFETY: the signal only ends the child, if it deadlocks on one of the driver's locks.
        unsafe { libc::alarm(5) };
        ask!(driver, cuInit(0));
        ask!(driver, cuDriverGetVersion(&mut 0));
        ask!(driver, cuDeviceGetCount(&mut 0));
        ask!(driver, cuDevicePrimaryCtxRetain(&mut ptr::null_mut(), 0));
        // SAFETY: the parent's exit handlers must not run here.
        unsafe { libc::_exit(0) };
    }
    let mut status = 0;
    // SAFETY: the pointer is valid for the write.
    ensure!(unsafe { libc::waitpid(child, &mut status, 0) } == child, "cannot wait for the child");
    println!("the child ended = {}", ExitStatus::from_raw(status));
    Ok(())
}

pub const VISIBILITY: Probe = Probe {
    name: "CUDA_VISIBLE_DEVICES",
    cases: &[
        ("indices", |driver| {
            try_values(driver, &["", "0", "1", "-1", "99", "0,1", "1,0", "2,1", "0,2,-1,1", "0,0"])
        }),
        ("near misses", |driver| {
            let values =
                ["0gpu2,2ampere", "0-3", "0 1", "0;1", " 0", "+0", "0,", ",0", "all", "\"0\""];
            try_values(driver, &values)
        }),
        ("UUIDs", |driver| {
            let values = [
                "GPU-{uuid}",
                "GPU-{UUID}",
                "gpu-{uuid}",
                "GPU-{prefix}",
                "{prefix}",
                "GPU-",
                "GPU-{uuid},GPU-{uuid}",
                "0,GPU-{uuid}",
                "GPU-{uuid},0",
                "MIG-{uuid}",
                "MIG-GPU-{uuid}/1/0",
            ];
            try_values(driver, &values)
        }),
    ],
};

/// The driver reads the variable once, so each value needs a process. `{uuid}` stands for the first
/// GPU's UUID. The answers name each GPU by the index that it has with the variable unset.
fn try_values(driver: &Driver, values: &[&str]) -> Result<()> {
    let library = driver.cuda.path();
    let library = library.as_deref().filter(|_| driver.is_simulated());
    let (_, all) = visible(library, None)?;
    let uuid = all.first().context("no GPU is visible")?;
    let answer = |value: &str| -> Result<String> {
        let value = value.replace("{uuid}", uuid).replace("{UUID}", &uuid.to_uppercase());
        let (status, shown) = visible(library, Some(&value.replace("{prefix}", &uuid[..8])))?;
        let index = |uuid| all.iter().position(|known| known == uuid);
        Ok(format!("{status}, GPUs {:?}", shown.iter().filter_map(index).collect::<Vec<_>>()))
    };
    thread::scope(|scope| {
        let runs: Vec<_> = values.iter().map(|value| scope.spawn(|| answer(value))).collect();
        for (value, run) in values.iter().zip(runs) {
            println!("[{value}] = {}", run.join().expect("no panic")?);
        }
        Ok(())
    })
}

/// The UUID of `cuda:0`, without `GPU-`. A child finds it, so this process does not call `cuInit`.
pub fn first_uuid() -> Result<String> {
    let (_, shown) = visible(None, env::var(VISIBILITY.name).ok().as_deref())?;
    shown.into_iter().next().context("no GPU is visible")
}

/// The simulator obeys the variable only in a process that is given its `library` by path.
fn visible(library: Option<&Path>, value: Option<&str>) -> Result<(String, Vec<String>)> {
    let mut command = this_program(false)?;
    command.envs(library.map(|path| ("ACCEL_CUDA_LIBRARY", path)));
    command.arg("visible").env_remove(VISIBILITY.name);
    let output = command.envs(value.map(|value| (VISIBILITY.name, value))).output()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines().map(str::to_owned);
    Ok((lines.next().unwrap_or_else(|| output.status.to_string()), lines.collect()))
}

pub fn print_visible(driver: &Driver) -> Result<()> {
    println!("{}", code(call!(driver, cuInit(0))));
    for ordinal in 0..get!(driver, cuDeviceGetCount()).unwrap_or(0) {
        let device = get!(driver, cuDeviceGet(ordinal))?;
        let uuid: CUuuid = get!(driver, cuDeviceGetUuid_v2(device))?;
        let hex = format!("{:032x}", u128::from_be_bytes(uuid.bytes.map(|it| it.to_ne_bytes()[0])));
        println!("{}", [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"));
    }
    Ok(())
}

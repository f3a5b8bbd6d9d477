//! Which calls are allowed while a stream is being captured.
//!
//! Each call is tried in each mode, on the capturing thread and on another. An answer is the
//! call's status and then that of `cuStreamEndCapture`, which tells whether the capture survived.

use std::ffi::c_void;
use std::time::Duration;
use std::{ptr, thread};

use accel_device_sys::cuda::*;
use anyhow::Result;

use crate::linux::driver::{Driver, Gpu, PAGE, READ_WRITE, code, on_gpu, page};
use crate::linux::runner::Probe;

/// The objects that the calls act on. Each capture gets new ones, so a call may destroy them.
struct Objects {
    /// A reservation whose first page is mapped, and whose second is not.
    base: u64,
    /// A reservation with nothing mapped.
    spare: u64,
    handle: u64,
    block: u64,
    pinned: *mut c_void,
    /// An idle stream outside the capture.
    stream: CUstream,
    /// Recorded on that stream.
    event: CUevent,
    /// Recorded within the capture.
    captured: CUevent,
}

// SAFETY: the driver's handles may be used on any thread.
unsafe impl Sync for Objects {}

macro_rules! cases {
    ($gpu:ident, $objects:ident: $($function:ident($($argument:expr),*) $($which:literal)?,)*) => {
        &[$((concat!(stringify!($function) $(, " of ", $which)?), |driver| {
            #[allow(unused_variables)]
            in_every_mode(driver, |$gpu, $objects| call!($gpu, $function($($argument),*)))
        })),*]
    };
}

pub const PROBE: Probe = Probe {
    name: "capture",
    cases: cases! { gpu, objects:
        cuMemAddressReserve(&mut 0, PAGE, 0, 0, 0),
        cuMemCreate(&mut 0, PAGE, &on_gpu(), 0),
        cuMemMap(page(objects.base, 1), PAGE, 0, objects.handle, 0),
        cuMemSetAccess(objects.base, PAGE, &READ_WRITE, 1),
        cuMemUnmap(objects.base, PAGE),
        cuMemRelease(objects.handle),
        cuMemAddressFree(objects.spare, PAGE),
        cuMemAlloc_v2(&mut 0, PAGE),
        cuMemFree_v2(objects.block),
        cuMemHostAlloc(&mut ptr::null_mut(), 4096, 0),
        cuMemFreeHost(objects.pinned),
        cuMemGetInfo_v2(&mut 0, &mut 0),
        cuEventQuery(objects.event),
        cuEventQuery(objects.captured) "a captured event",
        cuEventSynchronize(objects.event),
        cuEventRecord(objects.event, objects.stream) "another stream",
        cuEventCreate(&mut ptr::null_mut(), CU_EVENT_DISABLE_TIMING),
        cuEventDestroy_v2(objects.event),
        cuStreamCreate(&mut ptr::null_mut(), CU_STREAM_NON_BLOCKING),
        cuStreamDestroy_v2(objects.stream) "another stream",
        cuStreamQuery(objects.stream) "another stream",
        cuStreamSynchronize(objects.stream) "another stream",
        cuStreamQuery(gpu.stream) "the captured stream",
        cuStreamSynchronize(gpu.stream) "the captured stream",
        cuStreamIsCapturing(gpu.stream, &mut 0) "the captured stream",
        cuStreamIsCapturing(CU_STREAM_LEGACY, &mut 0) "the legacy stream",
        cuStreamGetId(gpu.stream, &mut 0) "the captured stream",
        cuStreamGetFlags(gpu.stream, &mut 0) "the captured stream",
        cuStreamGetCtx(gpu.stream, &mut ptr::null_mut()) "the captured stream",
        cuStreamWaitEvent(gpu.stream, objects.event, 0) "an outside event",
        cuCtxSynchronize(),
        cuMemsetD8Async(objects.block, 0, 16, CU_STREAM_LEGACY) "the legacy stream",
        cuMemcpyHtoD_v2(objects.block, objects.pinned, 16),
    },
};

type Call = fn(&Gpu, &Objects) -> Result<(), CallError>;

/// The capture's mode, and whether the caller sets its own to relaxed around the call.
const MODES: [(&str, CUstreamCaptureMode, bool); 4] = [
    ("global", CU_STREAM_CAPTURE_MODE_GLOBAL, false),
    ("thread-local", CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, false),
    ("relaxed", CU_STREAM_CAPTURE_MODE_RELAXED, false),
    ("global, caller relaxed", CU_STREAM_CAPTURE_MODE_GLOBAL, true),
];

fn in_every_mode(driver: &Driver, call: Call) -> Result<()> {
    let gpu = &driver.start()?;
    for (place, elsewhere) in [("this thread", false), ("another thread", true)] {
        let mut answers = Vec::new();
        for (name, mode, relax) in MODES {
            let objects = &Objects::new(gpu)?;
            call!(gpu, cuStreamBeginCapture_v2(gpu.stream, mode))?;
            gpu.stall(Duration::ZERO)?;
            call!(gpu, cuEventRecord(objects.captured, gpu.stream))?;
            let attempt = || attempt(gpu, objects, call, relax);
            let status = match elsewhere {
                true => thread::scope(|scope| scope.spawn(attempt).join().expect("no panic")),
                false => attempt(),
            }?;
            let ended = call!(gpu, cuStreamEndCapture(gpu.stream, &mut ptr::null_mut()));
            answers.push(format!("{name} {status}/{}", code(ended)));
        }
        println!("on {place} = {}", answers.join("; "));
    }
    Ok(())
}

fn attempt(gpu: &Gpu, objects: &Objects, call: Call, relax: bool) -> Result<String> {
    call!(gpu, cuCtxSetCurrent(gpu.context))?;
    if !relax {
        return Ok(code(call(gpu, objects)));
    }
    let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    call!(gpu, cuThreadExchangeStreamCaptureMode(&mut mode))?;
    let status = code(call(gpu, objects));
    call!(gpu, cuThreadExchangeStreamCaptureMode(&mut mode))?;
    Ok(status)
}

impl Objects {
    fn new(gpu: &Gpu) -> Result<Self> {
        let objects = Self {
            base: gpu.reserve(2 * PAGE)?,
            spare: gpu.reserve(PAGE)?,
            handle: gpu.create(PAGE)?,
            block: get!(gpu, cuMemAlloc_v2(PAGE))?,
            pinned: get!(gpu, cuMemHostAlloc(4096, 0))?,
            stream: get!(gpu, cuStreamCreate(CU_STREAM_NON_BLOCKING))?,
            event: gpu.event()?,
            captured: gpu.event()?,
        };
        gpu.map(objects.base, PAGE)?;
        call!(gpu, cuEventRecord(objects.event, objects.stream))?;
        call!(gpu, cuCtxSynchronize())?;
        Ok(objects)
    }
}

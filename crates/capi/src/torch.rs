//! The hooks of PyTorch's `CUDAPluggableAllocator`.

use std::ffi::{c_int, c_void};
use std::io::{self, Write};
use std::sync::LazyLock;
use std::{iter, process};

use accel_device::{Error, PlatformKind, Pool, Result, Stream, System};

use crate::pools::OpenPool;
use crate::status::{Status, catch};
use crate::streams::{Streams, is_built_in};

#[unsafe(no_mangle)]
extern "C" fn accel_torch_alloc(bytes: usize, device: c_int, stream: *mut c_void) -> *mut c_void {
    catch(|| open_gpu(device)?.alloc(bytes, stream)).unwrap_or_else(|failure| {
        abort(&format!("cannot allocate {bytes} bytes on cuda:{device}: {}", failure.message))
    })
}

#[unsafe(no_mangle)]
extern "C" fn accel_torch_free(block: *mut c_void, _: usize, device: c_int, _: *mut c_void) {
    match catch(|| open_gpu(device)?.pool.free_raw(block.addr() as u64)) {
        // A data loader's workers are forked, and may drop the tensors that they inherit.
        Err(failure) if failure.status != Status::Forked => {
            print(&format!("cannot free on cuda:{device}: {}", failure.message));
        }
        _ => {}
    }
}

/// # Safety
///
/// `stream` is a stream of our driver, and stays one until the block is freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn accel_torch_record_stream(block: *mut c_void, stream: *mut c_void) {
    // SAFETY: the caller vouches for the stream.
    match catch(|| unsafe { record(block, stream) }) {
        Err(failure) if failure.status != Status::Forked => {
            abort(&format!("cannot record a use of {block:p}: {}", failure.message))
        }
        _ => {}
    }
}

/// # Safety
///
/// As for [`accel_torch_record_stream`].
unsafe fn record(block: *mut c_void, handle: *mut c_void) -> Result<()> {
    /// PyTorch keeps these streams alive, so a free costs an event and not a wait for the device.
    static BORROWED: LazyLock<Streams> = LazyLock::new(Streams::default);

    let mut streams = Vec::new();
    for open in gpus() {
        if is_built_in(handle) {
            // It may mean any GPU's.
            streams.push(open.stream(handle)?);
        } else if streams.is_empty() {
            // SAFETY: the pool uses it only for the fences of blocks that are recorded on it.
            streams.push(BORROWED.get_or_make(&open.pool, handle, || unsafe { borrow(handle) })?);
        }
    }
    for open in gpus() {
        match streams.iter().try_for_each(|on| open.pool.raw_used_on(block.addr() as u64, on)) {
            Err(Error::InvalidAddress { .. }) => {}
            recorded => return recorded,
        }
    }
    Ok(())
}

/// Finds the GPU that a stream is on, which PyTorch does not say.
///
/// # Safety
///
/// As for [`Stream::from_raw`].
unsafe fn borrow(handle: *mut c_void) -> Result<Stream> {
    let in_use = gpus().map(|open| open.pool.clone());
    let others = iter::once_with(|| System::new().platform(PlatformKind::Cuda).devices())
        .flat_map(Result::unwrap_or_default)
        .filter_map(|gpu| Pool::builder().build_on(&gpu).ok());
    for pool in in_use.chain(others) {
        // SAFETY: the caller vouches for the stream.
        match unsafe { Stream::from_raw(&pool, handle, ()) } {
            Err(Error::InvalidArgument(_)) => {}
            found => return found,
        }
    }
    Err(Error::InvalidArgument(format!("the stream {handle:p} is in no GPU's primary context")))
}

fn open_gpu(ordinal: c_int) -> Result<&'static OpenPool> {
    let known = gpus().find(|open| open.device.id().index().try_into() == Ok(ordinal));
    let open = known.map_or_else(|| OpenPool::open(&format!("cuda:{ordinal}")), Ok)?;
    // PyTorch enables peer access by a call that misses mapped pages. Where two GPUs have no direct
    // path it enables none, so a refusal here is no loss.
    open.shared_with_peers.get_or_init(|| {
        for peer in gpus() {
            _ = open.pool.grant_access(&peer.device);
            _ = peer.pool.grant_access(&open.device);
        }
    });
    Ok(open)
}

fn gpus() -> impl Iterator<Item = &'static OpenPool> {
    OpenPool::all().filter(|open| open.device.id().platform() == PlatformKind::Cuda)
}

fn print(message: &str) {
    // Unlike `eprintln`, this does not panic when standard error is closed.
    _ = writeln!(io::stderr(), "accel-device: {message}");
}

fn abort(message: &str) -> ! {
    print(message);
    print("aborting, since PyTorch takes no error from its allocator");
    process::abort()
}

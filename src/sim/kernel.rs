//! Rust closures that stand in for kernels.

use std::ffi::{CString, c_char, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, slice};

use bytemuck::Pod;

use super::controls::Controls;

/// `Kernel` in `driver/sim.h`.
#[repr(C)]
pub(super) struct RawKernel {
    name: *const c_char,
    param_sizes: *const usize,
    param_count: usize,
    run: unsafe extern "C" fn(*mut c_void, *const RawLaunch) -> bool,
    release: unsafe extern "C" fn(*mut c_void),
    stand_in: *mut c_void,
}

/// The first fields of `Launch` in `driver/sim.h`.
#[repr(C)]
pub(super) struct RawLaunch {
    grid: [u32; 3],
    block: [u32; 3],
    params: *const u8,
    params_size: usize,
}

type Body = Box<dyn Fn(&mut Launch<'_>) -> Result<(), Fault> + Send>;

struct StandIn {
    name: CString,
    param_sizes: Vec<usize>,
    controls: Controls,
    body: Body,
}

pub(super) fn register(controls: &Controls, name: &str, param_sizes: &[usize], body: Body) {
    let name = CString::new(name).expect("a kernel's name has no NUL");
    let stand_in = StandIn { name, param_sizes: param_sizes.to_vec(), controls: *controls, body };
    let kernel = RawKernel {
        name: stand_in.name.as_ptr(),
        param_sizes: stand_in.param_sizes.as_ptr(),
        param_count: param_sizes.len(),
        run,
        release,
        stand_in: Box::into_raw(Box::new(stand_in)).cast(),
    };
    // SAFETY: the driver copies `kernel`, whose pointers stay valid until it calls `release`.
    unsafe { (controls.add_kernel)(&kernel) };
}

/// Returns whether the body ended without a panic.
unsafe extern "C" fn run(stand_in: *mut c_void, raw: *const RawLaunch) -> bool {
    // SAFETY: the driver passes the pointer from `register` and a live launch. It holds its lock,
    // so no other thread uses the closure.
    let (stand_in, params) = unsafe {
        (&*stand_in.cast::<StandIn>(), slice::from_raw_parts((*raw).params, (*raw).params_size))
    };
    // SAFETY: as above.
    let (grid, block) = unsafe { ((*raw).grid, (*raw).block) };
    let mut launch = Launch { raw, stand_in, params, grid, block };
    // The result is ignored: the driver has already recorded any `Fault`.
    panic::catch_unwind(AssertUnwindSafe(|| (stand_in.body)(&mut launch))).is_ok()
}

unsafe extern "C" fn release(stand_in: *mut c_void) {
    // SAFETY: the driver releases each pointer from `register` once, and then forgets it.
    drop(unsafe { Box::from_raw(stand_in.cast::<StandIn>()) });
}

/// A kernel touched memory that its GPU cannot reach. The context now has the sticky
/// `CUDA_ERROR_ILLEGAL_ADDRESS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a kernel touched an illegal address")]
#[non_exhaustive]
pub struct Fault;

/// What a [kernel's stand-in](super::Sim::kernel) sees of one launch.
///
/// The race detector notes each read and write, so prefer a few large ones.
pub struct Launch<'a> {
    raw: *const RawLaunch,
    stand_in: &'a StandIn,
    params: &'a [u8],
    grid: [u32; 3],
    block: [u32; 3],
}

impl Launch<'_> {
    /// The grid's size, in blocks.
    pub fn grid(&self) -> [u32; 3] {
        self.grid
    }

    /// A block's size, in threads.
    pub fn block(&self) -> [u32; 3] {
        self.block
    }

    /// The value that a parameter had at the launch. A device pointer is a `u64`.
    ///
    /// # Panics
    ///
    /// If no such parameter was registered, or its size is not that of `T`.
    #[track_caller]
    pub fn param<T: Pod>(&self, index: usize) -> T {
        let sizes = &self.stand_in.param_sizes;
        assert_eq!(sizes.get(index), Some(&size_of::<T>()), "the size of parameter {index}");
        let offset = sizes[..index].iter().sum();
        bytemuck::pod_read_unaligned(&self.params[offset..][..size_of::<T>()])
    }

    /// Reads `len` values from device or pinned memory.
    pub fn read<T: Pod>(&mut self, address: u64, len: usize) -> Result<Vec<T>, Fault> {
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        self.check(address, bytes, false)?;
        let mut values = vec![T::zeroed(); len];
        // SAFETY: the launch is running, the range is checked, and `values` holds `bytes` bytes.
        unsafe {
            (self.stand_in.controls.read)(self.raw, address, bytes, values.as_mut_ptr().cast())
        };
        Ok(values)
    }

    /// Writes values to device or pinned memory.
    pub fn write<T: Pod>(&mut self, address: u64, values: &[T]) -> Result<(), Fault> {
        let bytes = size_of_val(values) as u64;
        self.check(address, bytes, true)?;
        // SAFETY: the launch is running, the range is checked, and `values` holds `bytes` bytes.
        unsafe { (self.stand_in.controls.write)(self.raw, address, bytes, values.as_ptr().cast()) };
        Ok(())
    }

    fn check(&self, address: u64, bytes: u64, write: bool) -> Result<(), Fault> {
        // SAFETY: a `Launch` exists only while the driver runs it, on the thread that does.
        let reachable = unsafe { (self.stand_in.controls.check)(self.raw, address, bytes, write) };
        if reachable { Ok(()) } else { Err(Fault) }
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch")
            .field("kernel", &self.stand_in.name)
            .field("grid", &self.grid)
            .field("block", &self.block)
            .finish_non_exhaustive()
    }
}

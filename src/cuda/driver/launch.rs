//! Loading PTX and launching its kernels.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::Arc;

use accel_device_sys::cuda::{self as cu, CUfunction, CUmodule, CUresult};
use bytemuck::Pod;

use super::Gpu;
use super::context::{Context, Handle};
use super::stream::CudaQueue;
use crate::memory::{Access, reach};
use crate::{Error, Result, Slice, SliceMut, Stream};

const LOG_BYTES: usize = 16 << 10;

/// Compiled PTX on one GPU, from [`Device::load_ptx`](crate::Device::load_ptx).
///
/// It is unloaded, after a wait for the device, when it and all its kernels have been dropped, so
/// keep it for as long as a graph launches one. Dropped during a capture, it stays loaded.
#[derive(Clone, Debug)]
pub struct Module(Arc<Loaded>);

#[derive(Debug)]
struct Loaded {
    context: Arc<Context>,
    raw: Handle<CUmodule>,
}

/// An entry point of a [`Module`].
#[derive(Clone, Debug)]
pub struct Kernel {
    module: Module,
    raw: Handle<CUfunction>,
}

/// A launch of a [`Kernel`] that is being put together. Arguments are given in the kernel's order.
#[derive(Debug)]
#[must_use = "nothing is launched until `run` is called"]
pub struct Launch<'a> {
    kernel: &'a Kernel,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    /// Each value starts on a word of its own, which aligns it.
    words: Vec<u128>,
    starts: Vec<usize>,
    slices: Vec<(Slice<'a>, Access<'a>)>,
}

fn c_string(text: &str, what: &str) -> Result<CString> {
    // Compilers end their PTX with a NUL, and files made from it keep that.
    CString::new(text.trim_end_matches('\0')).map_err(|nul| {
        Error::InvalidArgument(format!("the {what} has a NUL at byte {}", nul.nul_position()))
    })
}

impl Module {
    pub(crate) fn load(gpu: &Gpu, ptx: &str) -> Result<Self> {
        let image = c_string(ptx, "PTX")?;
        // The driver tells formats apart by their first bytes, and trusts the sizes in a binary.
        if !ptx.starts_with(|first: char| matches!(first, '.' | '/' | '#') || first.is_whitespace())
        {
            let why = "this is not PTX, which starts with `.version` or a comment";
            return Err(Error::InvalidArgument(why.into()));
        }
        let context = Context::retain(gpu)?;
        let mut log = vec![0u8; LOG_BYTES + 1];
        let mut options = [cu::CU_JIT_ERROR_LOG_BUFFER, cu::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let mut raw = ptr::null_mut();
        // SAFETY: the image is a C string, there are two options and two values, and the log is as
        // long as its option says.
        let loaded = context.enter_relaxed(|api| unsafe {
            api.cuModuleLoadDataEx(
                &mut raw,
                image.as_ptr().cast(),
                2,
                options.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        match loaded {
            Ok(()) => Ok(Self(Arc::new(Loaded { context, raw: Handle(raw) }))),
            Err(Error::Driver(cause)) if !log.trim().is_empty() => {
                Err(Error::Ptx { cause, log: log.trim().into() })
            }
            Err(error) => Err(error),
        }
    }

    /// The kernel that `.entry name` declares.
    ///
    /// # Errors
    ///
    /// If the module has none of that name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let (symbol, mut raw) = (c_string(name, "name")?, ptr::null_mut());
        // SAFETY: the module is loaded, the name is a C string, and the pointer is valid.
        match self.0.context.enter_relaxed(|api| unsafe {
            api.cuModuleGetFunction(&mut raw, self.0.raw.0, symbol.as_ptr())
        }) {
            Err(Error::Driver(error)) if error.code == CUresult::CUDA_ERROR_NOT_FOUND.0 => {
                Err(Error::InvalidArgument(format!("the module has no kernel named {name:?}")))
            }
            found => found.map(|()| Kernel { module: self.clone(), raw: Handle(raw) }),
        }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if self.context.synchronize().is_ok() {
            // SAFETY: no `Kernel` is left, and after the wait none is running.
            self.context.clean_up(|api| unsafe { api.cuModuleUnload(self.raw.0) });
        }
    }
}

impl Kernel {
    /// Starts a launch of `grid` blocks of `block` threads each, both as x, y and z.
    pub fn launch(&self, grid: [u32; 3], block: [u32; 3]) -> Launch<'_> {
        let (words, starts, slices) = Default::default();
        Launch { kernel: self, grid, block, shared_bytes: 0, words, starts, slices }
    }
}

impl<'a> Launch<'a> {
    /// Gives each block this much dynamic shared memory.
    pub fn shared_memory(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Passes a value.
    pub fn value<T: Pod>(mut self, value: T) -> Self {
        let start = self.words.len();
        self.starts.push(start);
        self.words.resize(start + size_of::<T>().div_ceil(size_of::<u128>()).max(1), 0);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut self.words[start..]);
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        self
    }

    /// Passes the address of memory that the kernel only reads.
    pub fn reads(self, memory: impl Into<Slice<'a>>) -> Self {
        self.pointer(memory.into(), false)
    }

    /// Passes the address of memory that the kernel writes.
    pub fn writes(self, memory: impl Into<SliceMut<'a>>) -> Self {
        self.pointer(memory.into().into(), true)
    }

    fn pointer(mut self, memory: Slice<'a>, writes: bool) -> Self {
        self.slices.push((memory, memory.access(writes)));
        self.value(memory.address())
    }

    /// Queues the kernel on `stream`. Like a copy, it is ordered with the other work on the blocks
    /// that it was given, and they may be dropped at once.
    ///
    /// # Errors
    ///
    /// If the stream is not on the kernel's GPU, or the driver refuses the launch. A fault in the
    /// kernel comes out of a later call.
    ///
    /// # Safety
    ///
    /// The arguments match the kernel's parameters in number and size, and it stays within the
    /// memory that they name, writing only where it was let. It can reach that memory: the GPU's
    /// own, pinned memory, or a peer's after [`Pool::grant_access`](crate::Pool::grant_access).
    pub unsafe fn run(mut self, stream: &Stream) -> Result<()> {
        let context = &self.kernel.module.0.context;
        let queue = stream.queue()?;
        let Some(queue) = CudaQueue::of(&**queue).filter(|_| queue.place() == context.place())
        else {
            let why = format!(
                "the kernel was loaded on cuda:{}, and the stream is not there",
                context.ordinal
            );
            return Err(Error::InvalidArgument(why));
        };
        self.slices
            .iter()
            .try_for_each(|(slice, _)| reach(context.place(), slice.location().place))?;

        let accesses: Vec<_> = self.slices.iter().map(|&(_, access)| access).collect();
        let words = self.words.as_mut_ptr();
        let mut arguments: Vec<*mut c_void> =
            self.starts.iter().map(|&at| words.wrapping_add(at).cast()).collect();
        let ([gx, gy, gz], [bx, by, bz]) = (self.grid, self.block);
        let (function, shared) = (self.kernel.raw.0, self.shared_bytes);
        stream.enqueue(&accesses, |_| {
            // SAFETY: the function and stream are live, the driver copies the arguments before it
            // returns, and the caller vouches for what the kernel does with them.
            queue.context.enter(|api| unsafe {
                let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
                api.cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared,
                    queue.raw.0,
                    arguments,
                    extra,
                )
            })
        })
    }
}

//! The bare driver, and the few objects that most cases need.
//!
//! Cases free few of their objects, since their process is short-lived.

use std::ffi::{CString, c_void};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, ptr};

use accel_device::sim::Sim;
use accel_device_sys::cuda::*;
use anyhow::Result;
use fixtures::kernels::PTX;

/// Calls the driver.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let cuda = $driver.cuda;
        // SAFETY: every host pointer that a case passes is valid for the call. Beyond that, cases
        // break the driver's rules on purpose, in a process that exists for nothing else.
        unsafe { cuda.$function($($argument),*) }
    }};
}

/// Calls a function whose first parameter is its output, and returns that output.
macro_rules! get {
    ($driver:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut output = Default::default();
        call!($driver, $function(&mut output, $($argument),*)).map(|()| output)
    }};
}

/// Prints a call's status as the answer to a question, and returns whether it succeeded.
macro_rules! ask {
    ($driver:expr, $function:ident($($argument:expr),* $(,)?) $(, $question:expr)?) => {{
        let question = [stringify!($function) $(, $question)?].join(", ");
        $crate::linux::driver::answer(&question, call!($driver, $function($($argument),*)))
    }};
}

pub const MIB: usize = 1 << 20;
/// The granularity of every GPU so far.
pub const PAGE: usize = 2 * MIB;

/// Where GKE has the driver's libraries, off the loader's path.
const OFF_PATH: &str = "/usr/local/nvidia/lib64";

const FIRST_GPU: CUmemLocation = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: 0 };
pub const READ_WRITE: CUmemAccessDesc =
    CUmemAccessDesc { location: FIRST_GPU, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

pub fn on_gpu() -> CUmemAllocationProp {
    let type_ = CU_MEM_ALLOCATION_TYPE_PINNED;
    CUmemAllocationProp { type_, location: FIRST_GPU, ..Default::default() }
}

/// The sharing flags that a page is created with.
#[derive(Clone, Copy)]
pub struct Flags {
    pub name: &'static str,
    rdma: bool,
    posix: bool,
}

impl Flags {
    pub const NONE: Self = Self { name: "no flag", rdma: false, posix: false };
    pub const RDMA: Self = Self { name: "RDMA", rdma: true, posix: false };
    pub const POSIX: Self = Self { name: "POSIX", rdma: false, posix: true };
    pub const BOTH: Self = Self { name: "RDMA and POSIX", rdma: true, posix: true };

    pub fn properties(self) -> CUmemAllocationProp {
        let mut properties = on_gpu();
        properties.allocFlags.gpuDirectRDMACapable = self.rdma.into();
        if self.posix {
            properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        }
        properties
    }
}

/// The address of a page, counted from `base`.
pub fn page(base: u64, index: u64) -> u64 {
    base + index * PAGE as u64
}

pub fn code(outcome: Result<(), CallError>) -> String {
    match outcome.map_err(CallError::status) {
        Ok(()) => "0".to_owned(),
        Err(Some(status)) => status.0.to_string(),
        Err(None) => "missing".to_owned(),
    }
}

pub fn answer(question: &str, outcome: Result<(), CallError>) -> bool {
    println!("{question} = {}", code(outcome));
    outcome.is_ok()
}

/// Opens one of the driver's libraries by the loader's search, or else where GKE has it.
pub fn open_installed<T>(
    name: &str,
    open: impl Fn(&str) -> Result<T, LoadError>,
) -> Result<T, LoadError> {
    open(name).or_else(|why| open(&format!("{OFF_PATH}/{name}")).map_err(|_| why))
}

/// The driver library, loaded but not yet initialised.
pub struct Driver {
    pub cuda: &'static Library,
    sim: Option<Sim>,
    started: AtomicBool,
}

impl Driver {
    pub fn load(simulated: bool) -> Result<Self> {
        let sim = simulated.then(|| Sim::builder().build()).transpose()?;
        if let Some(sim) = &sim {
            sim.kernel("stall", &[8], |_| Ok(()));
            sim.kernel("add", &[8, 8, 8, 4], |launch| {
                launch.read::<u32>(launch.param(0), 1).map(drop)
            });
        }
        let chosen = sim.as_ref().map(|sim| sim.library_path().into());
        let chosen = chosen.or(env::var_os("ACCEL_CUDA_LIBRARY").filter(|path| !path.is_empty()));
        let cuda = match chosen {
            // SAFETY: the file is a CUDA driver.
            Some(path) => unsafe { Library::open(path) }?,
            None => Self::open_installed_driver()?,
        };
        Ok(Self { cuda, sim, started: AtomicBool::new(false) })
    }

    fn open_installed_driver() -> Result<&'static Library, LoadError> {
        // SAFETY: each of these is a library of NVIDIA's driver.
        let open = |path: &str| unsafe { Library::open(path) };
        let cuda = open_installed("libcuda.so.1", open)?;
        if cuda.path().is_some_and(|path| path.starts_with(OFF_PATH)) {
            // The driver asks the loader for its PTX compiler by a bare name.
            _ = open_installed("libnvidia-ptxjitcompiler.so.1", open);
        }
        Ok(cuda)
    }

    pub fn is_simulated(&self) -> bool {
        self.sim.is_some() || self.cuda.has("accel_sim_controls")
    }

    /// Makes the first GPU's primary context current.
    pub fn start(&self) -> Result<Gpu<'_>> {
        call!(self, cuInit(0))?;
        let context = get!(self, cuDevicePrimaryCtxRetain(0))?;
        call!(self, cuCtxSetCurrent(context))?;
        self.started.store(true, Relaxed);
        let stream = get!(self, cuStreamCreate(CU_STREAM_NON_BLOCKING))?;
        let mut gpu = Gpu { driver: self, context, stream, kernels: self.load_kernels() };
        // The driver may load a kernel only at its first launch.
        gpu.kernels = gpu.stall(Duration::ZERO).and(gpu.kernels);
        call!(self, cuCtxSynchronize())?;
        Ok(gpu)
    }

    fn load_kernels(&self) -> Result<Kernels, CallError> {
        let ptx = CString::new(PTX).expect("it is text");
        let module = get!(self, cuModuleLoadData(ptx.as_ptr().cast()))?;
        Ok(Kernels { module, stall: get!(self, cuModuleGetFunction(module, c"stall".as_ptr()))? })
    }

    /// The context's sticky error, if it has one.
    pub fn sticky_fault(&self) -> Option<u32> {
        let outcome = self.started.load(Relaxed).then(|| call!(self, cuCtxSynchronize()))?;
        outcome.err()?.status().filter(|status| status.is_sticky()).map(|status| status.0)
    }
}

#[derive(Clone, Copy)]
pub struct Kernels {
    pub module: CUmodule,
    pub stall: CUfunction,
}

pub struct Gpu<'a> {
    driver: &'a Driver,
    pub context: CUcontext,
    /// Where PTX cannot be compiled or run, only the cases that need a kernel fail.
    pub kernels: Result<Kernels, CallError>,
    /// A non-blocking stream.
    pub stream: CUstream,
}

// SAFETY: the driver's handles may be used on any thread.
unsafe impl Sync for Gpu<'_> {}

impl Deref for Gpu<'_> {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.driver
    }
}

impl Gpu<'_> {
    /// Keeps `self.stream` busy.
    pub fn stall(&self, time: Duration) -> Result<(), CallError> {
        self.launch(self.kernels?.stall, [1, 1], &mut [time.as_nanos() as u64])
    }

    /// Launches a kernel. A four-byte parameter is read from the low half of its `u64`.
    pub fn launch(
        &self,
        kernel: CUfunction,
        [blocks, threads]: [u32; 2],
        words: &mut [u64],
    ) -> Result<(), CallError> {
        let mut pointers: Vec<*mut c_void> =
            words.iter_mut().map(|word| ptr::from_mut(word).cast()).collect();
        let (on, arguments, extra) = (self.stream, pointers.as_mut_ptr(), ptr::null_mut());
        call!(self, cuLaunchKernel(kernel, blocks, 1, 1, threads, 1, 1, 0, on, arguments, extra))
    }

    pub fn reserve(&self, bytes: usize) -> Result<u64, CallError> {
        get!(self, cuMemAddressReserve(bytes, 0, 0, 0))
    }

    pub fn create(&self, bytes: usize) -> Result<u64, CallError> {
        get!(self, cuMemCreate(bytes, &on_gpu(), 0))
    }

    /// Maps new memory, and grants no access to it.
    pub fn map(&self, address: u64, bytes: usize) -> Result<(), CallError> {
        let handle = self.create(bytes)?;
        call!(self, cuMemMap(address, bytes, 0, handle, 0))?;
        call!(self, cuMemRelease(handle))
    }

    /// Reserves 32 pages, and makes the first four usable as two mappings of two pages each.
    pub fn two_mappings(&self) -> Result<u64, CallError> {
        let base = self.reserve(32 * PAGE)?;
        self.map(base, 2 * PAGE)?;
        self.map(page(base, 2), 2 * PAGE)?;
        call!(self, cuMemSetAccess(base, 4 * PAGE, &READ_WRITE, 1)).map(|()| base)
    }

    pub fn event(&self) -> Result<CUevent, CallError> {
        get!(self, cuEventCreate(CU_EVENT_DISABLE_TIMING))
    }

    pub fn free_memory(&self) -> Result<usize, CallError> {
        get!(self, cuMemGetInfo_v2(&mut 0))
    }
}

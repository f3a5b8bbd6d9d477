//! The GPU under test, both as a [`Device`] and through the bare driver.

use std::{env, fmt, ptr};

use accel_device::{Device, System};
use accel_device_sys::cuda::{self as cu, CUstream, Library};
use anyhow::Result;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// The GPU's primary context stays current on the thread that opened this.
pub struct Gpu {
    pub device: Device,
    pub cuda: &'static Library,
    /// The stream that every allocator uses. It is non-blocking, like the pool's streams.
    pub stream: CUstream,
}

impl Gpu {
    pub fn open() -> Result<Self> {
        let device = System::new().device("cuda:0")?;
        let chosen = env::var_os("ACCEL_CUDA_LIBRARY").filter(|path| !path.is_empty());
        let (mut context, mut stream) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: this names the driver that the device was found through, which is initialised.
        // The context and the stream are never given back.
        unsafe {
            let cuda = Library::open(chosen.unwrap_or("libcuda.so.1".into()))?;
            cuda.cuDevicePrimaryCtxRetain(&mut context, 0)?;
            cuda.cuCtxSetCurrent(context)?;
            cuda.cuStreamCreate(&mut stream, cu::CU_STREAM_NON_BLOCKING)?;
            Ok(Self { device, cuda, stream })
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.cuda.has("accel_sim_controls")
    }

    /// The device memory that all processes use, read once the device is idle.
    pub fn used_memory(&self) -> Result<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the context is current, and the pointers are valid for the writes.
        unsafe {
            self.cuda.cuCtxSynchronize()?;
            self.cuda.cuMemGetInfo_v2(&mut free, &mut total)?;
        }
        Ok((total - free) as u64)
    }

    /// Formats a measured time or rate, and hides it on the simulated driver, whose timings say
    /// nothing about a GPU.
    pub fn timing(&self, figure: f64, decimals: usize) -> String {
        if self.is_simulated() { "simulated".to_owned() } else { format!("{figure:.decimals$}") }
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_simulated() {
            return f.write_str("A simulated GPU, so there are no timings");
        }
        let driver = self.device.cuda().and_then(|info| info.driver_version());
        write!(f, "{}, driver {}", self.device.name().escape_debug(), driver.unwrap_or("unknown"))
    }
}

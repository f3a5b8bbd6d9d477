//! NVIDIA GPUs, through the CUDA driver API.

mod diagnosis;
mod discovery;
mod driver;
mod hardware;
mod holders;
mod locate;
mod nvml;

pub(crate) use diagnosis::occupancy::{diagnose, diagnose_host};
pub(crate) use discovery::survey;
pub use driver::{ComputeMode, CudaInfo, Kernel, Launch, Module};
pub(crate) use driver::{Gpu, device_pool, grant_access, pinned_pool};
pub(crate) use holders::{GpuSearch, is_attendant, is_node};
pub(crate) use locate::has_library;
pub(crate) use nvml::LazyNvml;

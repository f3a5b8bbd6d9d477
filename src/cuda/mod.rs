//! NVIDIA GPUs, through the CUDA driver API.

mod context;
mod discovery;
pub(crate) mod driver;
mod event;
mod explain;
mod gpu;
mod hardware;
mod holders;
mod interop;
mod kernel;
mod locate;
mod memory;
mod nvml;
mod pages;
mod queue;
mod visibility;

pub(crate) use discovery::survey;
pub(crate) use gpu::Gpu;
pub use gpu::{ComputeMode, CudaInfo};
pub(crate) use holders::GpuSearch;
pub use kernel::{Kernel, Launch, Module};
pub(crate) use memory::{device_pool, grant_access, pinned_pool};
pub(crate) use nvml::LazyNvml;

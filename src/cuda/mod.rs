//! NVIDIA GPUs, through the CUDA driver API.

mod capture;
mod companions;
mod context;
mod diagnosis;
mod discovery;
pub(crate) mod driver;
mod event;
mod explain;
mod fault;
mod free_memory;
mod gpu;
mod hardware;
mod holders;
mod interop;
mod kernel;
mod kernel_side;
mod locate;
mod memory;
mod nvml;
mod opaque;
mod page_flags;
mod pages;
mod pairing;
mod queue;
mod transfer;
mod visibility;

pub(crate) use diagnosis::{diagnose, diagnose_host};
pub(crate) use discovery::survey;
pub(crate) use gpu::Gpu;
pub use gpu::{ComputeMode, CudaInfo};
pub(crate) use holders::{GpuSearch, is_attendant, is_node};
pub use kernel::{Kernel, Launch, Module};
pub(crate) use locate::has_library;
pub(crate) use memory::{device_pool, grant_access, pinned_pool};
pub(crate) use nvml::LazyNvml;

//! NVIDIA GPUs, through the CUDA driver API.

mod backend;
mod device;
mod diagnosis;
mod discovery;
mod driver;
mod hardware;
mod holders;
mod locate;
mod nvml;

pub(crate) use backend::Cuda;
pub use driver::{ComputeMode, CudaInfo, Kernel, Launch, Module};

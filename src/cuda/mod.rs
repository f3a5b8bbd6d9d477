//! NVIDIA GPUs, through the CUDA driver API.

mod discovery;
pub(crate) mod driver;
mod explain;
mod gpu;
mod hardware;
mod locate;
mod visibility;

pub(crate) use discovery::survey;
pub(crate) use gpu::Gpu;
pub use gpu::{ComputeMode, CudaInfo};

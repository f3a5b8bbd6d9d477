//! Raw access to the CUDA driver and to Cloud TPU device nodes.
//!
//! This crate holds mechanism and no policy: it does not search for a library, choose a device or
//! explain a failure. `accel-device` does those. Building it needs no CUDA toolkit and no
//! libclang, and nothing is loaded or opened until you ask.
//!
//! - [`cuda`] loads the driver library and calls its functions by their exact names.
//! - [`nvml`] does the same for the few NVML functions that tell who uses a GPU.
//! - `tpu` opens `/dev/accelN` (TPU v2 to v4) and sends its ioctls. Linux only.
//! - `vfio` opens `/dev/vfio/G` (TPU v5e and later). Linux only.

pub mod cuda;
#[cfg(target_os = "linux")]
mod node;
pub mod nvml;
#[cfg(target_os = "linux")]
pub mod tpu;
#[cfg(target_os = "linux")]
pub mod vfio;

#[cfg(target_os = "linux")]
pub use node::NodeError;

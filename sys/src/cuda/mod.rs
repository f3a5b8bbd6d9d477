//! The CUDA driver API, loaded at run time.
//!
//! [`Library`] has one method for each function, under the exact name that the driver exports,
//! such as `cuMemAlloc_v2`. Each symbol is resolved on first use, so one build serves every
//! driver, and a symbol that an old driver lacks fails only the calls to it. Types and constants
//! keep NVIDIA's names.
//!
//! ```no_run
//! use accel_device_sys::cuda::Library;
//!
//! // SAFETY: `libcuda.so.1` is NVIDIA's driver library.
//! let cuda = unsafe { Library::open("libcuda.so.1") }?;
//! let mut count = 0;
//! // SAFETY: zero is the only valid flag word, and `count` outlives the call.
//! unsafe {
//!     cuda.cuInit(0)?;
//!     cuda.cuDeviceGetCount(&mut count)?;
//! }
//! println!("{count} GPUs");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod functions;
mod library;
mod loader;
mod status;

#[allow(missing_docs, non_camel_case_types, non_snake_case)]
#[allow(clippy::undocumented_unsafe_blocks)]
mod types {
    include!("../generated/cuda_types.rs");
}

pub use error::{CallError, LoadError};
pub use library::Library;
pub use types::*;

// bindgen skips macros that cast to a pointer.

/// The stream that synchronises with every blocking stream of its context.
pub const CU_STREAM_LEGACY: CUstream = std::ptr::without_provenance_mut(1);
/// The calling thread's own stream: one handle, but a different stream on each thread.
pub const CU_STREAM_PER_THREAD: CUstream = std::ptr::without_provenance_mut(2);

//! The layer between an ML runtime and a machine's accelerators.

#![deny(unsafe_code)]

mod cuda;
mod device;
mod error;
mod finding;
mod host;
mod id;
mod machine;
mod memory;
mod os;
mod pci;
mod platform;
#[cfg(all(feature = "sim", target_os = "linux"))]
pub mod sim;
mod size;
mod system;
mod tpu;

pub use cuda::{ComputeMode, CudaInfo};
pub use device::Device;
pub use error::{DriverError, Error, Result};
pub use finding::{Finding, Severity};
pub use id::{DeviceId, PlatformKind};
pub use memory::trace::{Trace, TraceError, TraceEvent};
pub use platform::{Platform, PlatformStatus, Survey, Unavailable};
pub use size::{ByteSize, ParseSizeError};
pub use system::{Choice, System, SystemBuilder};
pub use tpu::TpuInfo;
pub use memory::{Bfc, Block, ForeignBlock};

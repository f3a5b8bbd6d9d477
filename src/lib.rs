//! The layer between an ML runtime and a machine's accelerators.

#![deny(unsafe_code)]

mod cuda;
mod device;
mod device_holders;
mod device_memory;
mod diagnosis;
mod error;
mod finding;
mod holders;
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
mod stream;
mod system;
mod tpu;

pub use cuda::{ComputeMode, CudaInfo, Kernel, Launch, Module};
pub use device::Device;
pub use device_holders::Target;
pub use diagnosis::DriverFault;
pub use error::{DriverError, Error, Result};
pub use finding::{Finding, Severity};
pub use holders::{Hold, Holder, Holders, Occupancy};
pub use id::{DeviceId, PlatformKind};
pub use memory::trace::{Trace, TraceError, TraceEvent};
pub use memory::{
    AddressFault, Allocation, Bfc, Block, Capture, DryRun, ForeignBlock, GraphMemory, LabelUse,
    OutOfMemory, Pool, PoolBuilder, ProcessUse, Recording, Request, Slice, SliceMut, Source, Stats,
};
pub use platform::{Platform, PlatformStatus, Survey, Unavailable};
pub use size::{ByteSize, ParseSizeError};
pub use stream::{Event, Stream};
pub use system::{Choice, System, SystemBuilder};
pub use tpu::{Claim, ClaimError, PageTable, Refusal, TpuInfo, TpuLock};

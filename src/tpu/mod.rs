//! Cloud TPU chips, found by PCI id. Only sysfs is read: opening a node would disturb its chip.

mod chip;
mod discovery;
mod model;

pub(crate) use discovery::survey;
pub use model::TpuInfo;

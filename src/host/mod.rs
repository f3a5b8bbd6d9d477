//! The machine's own processors and memory, as a device that is always there.

mod discovery;
mod memory;
mod queue;

pub(crate) use discovery::survey;
pub(crate) use memory::HostMemory;
pub(crate) use queue::HostQueue;

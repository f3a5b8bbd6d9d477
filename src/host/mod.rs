//! The machine's own processors and memory, as a device that is always there.

mod cgroup;
mod discovery;
mod memory;
mod queue;

pub(crate) use cgroup::memory_limit;
pub(crate) use discovery::{available_memory, survey};
pub(crate) use memory::HostMemory;
pub(crate) use queue::HostQueue;

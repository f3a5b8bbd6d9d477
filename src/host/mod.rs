//! The machine's own processors and memory, as a device that is always there.

mod backend;
mod cgroup;
mod discovery;
mod memory;
mod queue;

pub(crate) use backend::Host;
pub(crate) use discovery::available_memory;
pub(crate) use queue::HostQueue;

//! The machine's own processors and memory, as a device that is always there.

mod discovery;

pub(crate) use discovery::survey;

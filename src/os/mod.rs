//! What differs between operating systems.

pub(crate) mod access;
pub(crate) mod file;
pub(crate) mod fork;
pub(crate) mod loader;
pub(crate) mod privilege;
pub(crate) mod thread;

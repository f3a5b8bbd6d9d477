//! Memory management that knows no platform.

pub(crate) mod trace;

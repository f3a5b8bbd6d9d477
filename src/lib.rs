//! The layer between an ML runtime and a machine's accelerators.

#![deny(unsafe_code)]

mod error;
mod os;
mod size;

pub use error::{DriverError, Error, Result};
pub use size::{ByteSize, ParseSizeError};

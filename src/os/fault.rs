//! How a vendor's library failed in another process.

use std::fmt;
use std::time::Duration;

/// What happened to another process when it called one of NVIDIA's libraries.
///
/// No process can recover from a driver that hangs or crashes in it. A program that must survive
/// one tries the driver in a child that it execs, as `devices` does, and hands a bad outcome to
/// [`SystemBuilder::cuda_fault`](crate::SystemBuilder::cuda_fault).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DriverFault {
    /// The call had not returned after this long.
    TimedOut(Duration),
    /// The process died. The text says how, such as `signal: 11 (SIGSEGV)`.
    Crashed(String),
}

impl fmt::Display for DriverFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(limit) => write!(f, "did not answer within {limit:?}"),
            Self::Crashed(how) => write!(f, "crashed the process that called it, with {how}"),
        }
    }
}

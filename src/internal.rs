//! Helpers for the other crates of this workspace.
//!
//! This module is no part of the API: anything in it may change or go in any release.

use crate::finding::Code;
pub use crate::holders::observer::{ScanEvent, observe_scans};
pub use crate::os::append_list::AppendList;
pub use crate::os::machine::parse_switch;
pub use crate::os::terminal::{controls_terminal, escape};
pub use crate::os::thread::Thread;
use crate::{Finding, Unavailable};

/// Whether the reason is that this process was forked after its parent had started the driver.
pub fn is_caused_by_fork(why: &Unavailable) -> bool {
    why.findings().iter().any(|finding| finding.is(Code::CudaForked))
}

/// Whether the finding reports a [`DriverFault`](crate::DriverFault): a hang or a crash.
pub fn is_driver_fault(finding: &Finding) -> bool {
    finding.is(Code::CudaInitTimeout) || finding.is(Code::CudaInitCrashed)
}

//! Helpers for the other crates of this workspace.
//!
//! This module is no part of the API: anything in it may change or go in any release.

use crate::Unavailable;
pub use crate::os::append_list::AppendList;
pub use crate::os::machine::parse_switch;
pub use crate::os::thread::Thread;

/// Whether the reason is that this process was forked after its parent had started the driver.
pub fn is_caused_by_fork(why: &Unavailable) -> bool {
    why.findings().iter().any(|finding| finding.code() == "cuda.forked")
}

//! Running part of a test in a forked child.

use std::panic::{self, AssertUnwindSafe};

/// Runs `body` in a child, and returns its wait status: 0 unless it panicked or was killed.
pub fn run(body: impl FnOnce()) -> i32 {
    // SAFETY: the child runs only `body` and then exits without unwinding into the test harness.
    // glibc keeps its allocator usable there, and the alarm ends a child that meets a dead lock.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(60);
            libc::_exit(panic::catch_unwind(AssertUnwindSafe(body)).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    }
}

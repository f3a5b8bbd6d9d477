//! Whether this process has more privileges than the user who set its environment.

#![allow(unsafe_code)]

/// True in a program that is set-uid or set-gid, or has file capabilities.
#[cfg(target_os = "linux")]
pub(crate) fn is_raised() -> bool {
    // SAFETY: `getauxval` takes any key and only reads the process's auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// No library is loaded on other systems, so there is nothing to guard.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_raised() -> bool {
    false
}

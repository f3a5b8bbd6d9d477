//! Asking the dynamic loader about a library, without running any of its code.

#![allow(unsafe_code)]

use std::path::Path;

/// False only if the loader's search surely finds no file of this bare name.
#[cfg(target_os = "linux")]
pub(crate) fn may_find(name: &Path) -> bool {
    use std::ffi::{CStr, CString};
    use std::os::unix::ffi::OsStrExt;

    let Ok(name) = CString::new(name.as_os_str().as_bytes()) else { return false };
    // SAFETY: the name is a C string, and the flag forbids loading. The error is this thread's
    // own, and a C string until its next call into the loader.
    unsafe {
        // With this flag, glibc reports an error only if its search fails.
        let is_loaded = !libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).is_null();
        let error = libc::dlerror();
        is_loaded
            || error.is_null()
            || !CStr::from_ptr(error).to_string_lossy().ends_with("No such file or directory")
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn may_find(_: &Path) -> bool {
    false
}

//! The dynamic loader, for libraries that we do not call ourselves.

#![allow(unsafe_code)]

use std::path::Path;

/// Loads `library` for good, if it has the owner of `trusted`, a library that is loaded already.
/// The two may lie in a folder that anyone can write to.
#[cfg(target_os = "linux")]
pub(crate) fn load_if_same_owner(library: &Path, trusted: &Path) {
    use std::ffi::CString;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;

    let owner = |path: &Path| path.symlink_metadata().map(|metadata| metadata.uid()).ok();
    let Ok(path) = CString::new(library.as_os_str().as_bytes()) else { return };
    if owner(library).is_some_and(|user| Some(user) == owner(trusted)) {
        // SAFETY: the path is a C string, and its owner's code runs in this process already.
        if unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) }.is_null() {
            log::debug!("could not load {}", library.display());
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn load_if_same_owner(_: &Path, _: &Path) {}

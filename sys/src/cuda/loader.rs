//! What differs between the loaders of Unix and Windows.

use std::ffi::{OsStr, c_void};
use std::path::PathBuf;

#[cfg(unix)]
use libloading::os::unix as os;
#[cfg(windows)]
use libloading::os::windows as os;

/// Loads a library. The number is the loader's handle, equal for two loads of one library.
///
/// # Safety
///
/// The library's initialisers must be sound to run.
pub(super) unsafe fn open(path: &OsStr) -> Result<(libloading::Library, usize), libloading::Error> {
    // Binding now makes an unresolvable import an error here, where lazy binding would kill the
    // process at the first call.
    #[cfg(unix)]
    // SAFETY: the caller vouches for the initialisers.
    let library = unsafe { os::Library::open(Some(path), os::RTLD_NOW | os::RTLD_LOCAL) }?;
    #[cfg(windows)]
    // SAFETY: the caller vouches for the initialisers.
    let library = unsafe { os::Library::new(path) }?;

    let handle = library.into_raw();
    // SAFETY: `into_raw` has just given up this handle.
    Ok((unsafe { os::Library::from_raw(handle) }.into(), handle as usize))
}

/// The file of the library that `address` lies in. That library must never be unloaded.
#[cfg(unix)]
pub(super) fn file_containing(address: *const c_void) -> Option<PathBuf> {
    use std::ffi::CStr;
    use std::mem::MaybeUninit;
    use std::os::unix::ffi::OsStrExt;

    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr only compares `address`, and fills `info` when it returns non-zero. The name
    // in it is a C string that lives as long as the library.
    let name = unsafe {
        if libc::dladdr(address, info.as_mut_ptr()) == 0 {
            return None;
        }
        let name = info.assume_init().dli_fname;
        (!name.is_null()).then(|| CStr::from_ptr(name))?
    };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

#[cfg(windows)]
pub(super) fn file_containing(_address: *const c_void) -> Option<PathBuf> {
    None
}

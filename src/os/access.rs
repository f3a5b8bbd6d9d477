//! Asking the kernel whether a file could be opened, without opening it.

#![allow(unsafe_code)]

use std::path::Path;

/// Why a file could not be opened for reading and writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Denial {
    /// `ENOENT`.
    Missing,
    /// `EACCES`: its mode and owner.
    Permission,
    /// `EPERM`: a device cgroup.
    Blocked,
}

impl Denial {
    /// Evidence about the file that users know as `name`, and that lies at `path`.
    pub(crate) fn evidence(self, name: &str, path: &Path) -> String {
        let errno = match self {
            Self::Missing => return format!("{name} does not exist"),
            Self::Permission => "EACCES",
            Self::Blocked => "EPERM",
        };
        format!("reading and writing {name} gives {errno}{}", ownership(path).unwrap_or_default())
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn denial(path: &Path) -> Option<Denial> {
    use std::os::unix::ffi::OsStrExt;

    let path = std::ffi::CString::new(path.as_os_str().as_bytes()).ok()?;
    // This consults the device cgroup as `open` does. `AT_EACCESS` would need `faccessat2`, which
    // old seccomp profiles answer with EPERM.
    // SAFETY: the path is a C string.
    if unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) } == 0 {
        return None;
    }
    match std::io::Error::last_os_error().raw_os_error()? {
        libc::ENOENT => Some(Denial::Missing),
        libc::EACCES => Some(Denial::Permission),
        libc::EPERM => Some(Denial::Blocked),
        _ => None,
    }
}

#[cfg(target_os = "linux")]
fn ownership(path: &Path) -> Option<String> {
    use std::os::unix::fs::MetadataExt;

    let file = path.metadata().ok()?;
    let (mode, uid, gid) = (file.mode() & 0o7777, file.uid(), file.gid());
    // SAFETY: the call takes no argument and cannot fail.
    let user = unsafe { libc::getuid() };
    Some(format!(" to uid {user}; it has mode {mode:04o}, uid {uid} and gid {gid}"))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn denial(_: &Path) -> Option<Denial> {
    None
}

#[cfg(not(target_os = "linux"))]
fn ownership(_: &Path) -> Option<String> {
    None
}

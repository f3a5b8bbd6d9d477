//! Asking the kernel whether a file could be opened, without opening it.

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
    use nix::errno::Errno;
    use nix::unistd::{AccessFlags, access};

    // This consults the device cgroup as `open` does. `AT_EACCESS` would need `faccessat2`, which
    // old seccomp profiles answer with EPERM.
    match access(path, AccessFlags::R_OK | AccessFlags::W_OK).err()? {
        Errno::ENOENT => Some(Denial::Missing),
        Errno::EACCES => Some(Denial::Permission),
        Errno::EPERM => Some(Denial::Blocked),
        _ => None,
    }
}

#[cfg(target_os = "linux")]
fn ownership(path: &Path) -> Option<String> {
    use std::os::unix::fs::MetadataExt;

    let file = path.metadata().ok()?;
    let (mode, uid, gid) = (file.mode() & 0o7777, file.uid(), file.gid());
    let user = nix::unistd::getuid();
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

//! Looking at other processes' files without opening them, and without waiting for a server.

#![allow(unsafe_code)]

use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
pub(crate) use linux::{Folder, share_descriptors};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Folder, share_descriptors};

/// A major and a minor number.
pub(crate) type DeviceNumber = (u32, u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(crate) enum Kind {
    Character(DeviceNumber),
    Block(DeviceNumber),
    /// A regular file, or the anonymous inode that stands behind some devices' descriptors.
    Plain,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) kind: Kind,
    pub(crate) file_system: DeviceNumber,
    pub(crate) inode: u64,
}

/// What `path` leads to.
pub(crate) fn status(path: &Path) -> io::Result<Status> {
    #[cfg(target_os = "linux")]
    return linux::status(path);
    #[cfg(not(target_os = "linux"))]
    path.metadata().map(|_| Status { kind: Kind::Other, file_system: (0, 0), inode: 0 })
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CStr, CString, c_long};
    use std::io;
    use std::mem::MaybeUninit;
    use std::os::fd::{AsRawFd, RawFd};
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use nix::dir::{Dir, OwningIter};
    use nix::errno::Errno;
    use nix::fcntl::OFlag;
    use nix::sys::stat::Mode;

    use super::{Kind, Status};

    /// An open folder. Names relative to it spare the kernel most of each lookup.
    pub(crate) struct Folder<'a> {
        path: &'a Path,
        entries: OwningIter,
    }

    impl<'a> Folder<'a> {
        pub(crate) fn open(path: &'a Path) -> io::Result<Self> {
            let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            Ok(Self { path, entries: Dir::open(path, flags, Mode::empty())?.into_iter() })
        }

        /// The next entry whose name is a number, and what it leads to.
        pub(crate) fn next_numbered(&mut self) -> Option<(u32, io::Result<Status>)> {
            loop {
                let entry = self.entries.next()?.ok()?;
                let Ok(name) = entry.file_name().to_str() else { continue };
                let Ok(number) = name.parse() else { continue };
                let status = statx(self.entries.as_raw_fd(), entry.file_name());
                return Some((number, status.unwrap_or_else(|| stat(&self.path.join(name)))));
            }
        }
    }

    /// The kernel's `struct statx`, which not every C library declares.
    #[repr(C)]
    struct Statx {
        _ownership: [u32; 7],
        mode: u16,
        inode: u64,
        _sizes_and_times: [u64; 11],
        device: [u32; 2],
        file_system: [u32; 2],
        _spare: [u64; 14],
    }
    const _: () = assert!(size_of::<Statx>() == 256 && std::mem::offset_of!(Statx, device) == 128);

    pub(super) fn status(path: &Path) -> io::Result<Status> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        statx(libc::AT_FDCWD, &name).unwrap_or_else(|| stat(path))
    }

    /// `None` under an old kernel or an old seccomp profile, which lack the call.
    fn statx(folder: RawFd, name: &CStr) -> Option<io::Result<Status>> {
        // Answer from the cache: a plain `stat` waits for ever on a hung NFS or FUSE mount.
        const DONT_SYNC: c_long = 0x4000;
        const TYPE_AND_INODE: c_long = 0x101;
        let mut answer = MaybeUninit::<Statx>::uninit();
        let (at, out) = (c_long::from(folder), answer.as_mut_ptr());
        // SAFETY: the name is a C string, and the buffer has the size of the kernel's struct.
        let outcome = unsafe {
            libc::syscall(libc::SYS_statx, at, name.as_ptr(), DONT_SYNC, TYPE_AND_INODE, out)
        };
        match Errno::result(outcome) {
            Ok(_) => {}
            Err(Errno::ENOSYS | Errno::EPERM) => return None,
            Err(errno) => return Some(Err(errno.into())),
        }
        // SAFETY: on success the kernel fills the whole struct.
        let Statx { mode, inode, device, file_system, .. } = unsafe { answer.assume_init() };
        let kind = kind(mode.into(), device.into());
        Some(Ok(Status { kind, file_system: file_system.into(), inode }))
    }

    fn stat(path: &Path) -> io::Result<Status> {
        let file = path.metadata()?;
        let split = |number| (libc::major(number), libc::minor(number));
        let kind = kind(file.mode(), split(file.rdev()));
        Ok(Status { kind, file_system: split(file.dev()), inode: file.ino() })
    }

    fn kind(mode: u32, device: super::DeviceNumber) -> Kind {
        match mode & libc::S_IFMT {
            libc::S_IFCHR => Kind::Character(device),
            libc::S_IFBLK => Kind::Block(device),
            libc::S_IFREG | 0 => Kind::Plain,
            _ => Kind::Other,
        }
    }

    /// Whether two threads are known to use one table of descriptors.
    pub(crate) fn share_descriptors(one: u32, other: u32) -> bool {
        const KCMP_FILES: c_long = 2;
        // SAFETY: this kind of comparison takes no pointer and changes nothing.
        unsafe { libc::syscall(libc::SYS_kcmp, one as c_long, other as c_long, KCMP_FILES) == 0 }
    }
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use std::io;
    use std::path::Path;

    pub(crate) enum Folder {}

    impl Folder {
        pub(crate) fn open(_: &Path) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }

        pub(crate) fn next_numbered(&mut self) -> Option<(u32, io::Result<super::Status>)> {
            match *self {}
        }
    }

    pub(crate) fn share_descriptors(_: u32, _: u32) -> bool {
        false
    }
}

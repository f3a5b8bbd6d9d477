//! An open device node, and errors that say what was done to which.

use std::error::Error;
use std::ffi::c_void;
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

#[allow(non_camel_case_types)]
pub(crate) mod payload {
    include!("generated/tpu.rs");
}

/// An ioctl's name, for errors, and its number.
#[derive(Clone, Copy)]
pub(crate) struct Request(pub &'static str, pub libc::Ioctl);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    ReadWrite,
}

#[derive(Debug)]
pub(crate) struct Node {
    file: File,
    path: PathBuf,
}

impl Node {
    /// Opens `path` close-on-exec, so that a program we start does not keep the device.
    pub fn open(path: &Path, access: Access) -> Result<Self, NodeError> {
        let operation = match access {
            Access::ReadOnly => "read-only open",
            Access::ReadWrite => "read-write open",
        };
        let file = File::options()
            .read(true)
            .write(access == Access::ReadWrite)
            // The drivers ignore both. They keep a wrong path, such as a FIFO's or a terminal's,
            // from blocking the process or becoming its terminal.
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
            .map_err(|error| NodeError::new(operation, path, &error))?;
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The error for a request that is not sent, since it would do harm.
    pub fn refuse(&self, Request(name, _): Request, reason: &'static str) -> NodeError {
        let error = io::Error::from_raw_os_error(libc::EINVAL);
        NodeError { refusal: Some(reason), ..NodeError::new(name, &self.path, &error) }
    }

    /// Sends a request whose argument points to `payload`.
    ///
    /// # Safety
    ///
    /// `T` must be the request's payload, and its effect must leave the process's memory sound.
    pub unsafe fn send<T>(&self, request: Request, payload: &mut T) -> Result<(), NodeError> {
        // SAFETY: the caller vouches for the request, and `payload` outlives the call.
        unsafe { self.ioctl(request, std::ptr::from_mut(payload).cast()) }
    }

    /// Sends a request whose argument is `value` itself.
    ///
    /// # Safety
    ///
    /// The request must not take a pointer, and its effect must leave the process's memory sound.
    pub unsafe fn send_value(&self, request: Request, value: usize) -> Result<(), NodeError> {
        // SAFETY: the caller vouches that the argument is not followed.
        unsafe { self.ioctl(request, std::ptr::without_provenance_mut(value)) }
    }

    unsafe fn ioctl(&self, request: Request, argument: *mut c_void) -> Result<(), NodeError> {
        let Request(name, number) = request;
        // SAFETY: `self` owns the descriptor, and the caller vouches for the rest.
        match unsafe { libc::ioctl(self.file.as_raw_fd(), number, argument) } {
            -1 => Err(NodeError::new(name, &self.path, &io::Error::last_os_error())),
            _ => Ok(()),
        }
    }
}

impl AsFd for Node {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// The kernel refused to open a device node, or an ioctl on one was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeError {
    operation: &'static str,
    path: PathBuf,
    errno: i32,
    /// Why the kernel was never asked.
    refusal: Option<&'static str>,
}

impl NodeError {
    fn new(operation: &'static str, path: &Path, error: &io::Error) -> Self {
        // Only a path with a NUL in it fails before it reaches the kernel.
        let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
        Self { operation, path: path.to_owned(), errno, refusal: None }
    }

    /// `read-only open`, `read-write open`, or the name of an ioctl, such as `MAP_BUFFER`.
    pub fn operation(&self) -> &'static str {
        self.operation
    }

    /// The node's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The kernel's answer, such as `libc::EPERM`, or `EINVAL` for a request that was not sent.
    pub fn errno(&self) -> i32 {
        self.errno
    }
}

impl fmt::Display for NodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ", self.path.display(), self.operation)?;
        match self.refusal {
            Some(reason) => write!(f, "was not sent: {reason}"),
            None => write!(f, "failed: {}", io::Error::from_raw_os_error(self.errno)),
        }
    }
}

impl Error for NodeError {}

impl From<NodeError> for io::Error {
    fn from(error: NodeError) -> Self {
        Self::new(Self::from_raw_os_error(error.errno).kind(), error)
    }
}

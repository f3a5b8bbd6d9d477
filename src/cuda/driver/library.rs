//! A loaded and initialised driver, shared by the whole process.
//!
//! `cuInit` runs once for each library, and its answer is kept even when it fails: a second try
//! costs as much as the first, and some drivers crash if a forked child makes it. The list of
//! drivers has no lock, so a forked child can always look its driver up and get `Error::Forked`.

#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::{Once, OnceLock};
use std::{fmt, ptr};

use accel_device_sys::cuda::{CUresult, CallError, Library, LoadError};

use super::companions;
use crate::os::append_list::AppendList;
use crate::os::fork::Origin;
use crate::{DriverError, Error, Result};

/// CUDA 12.0, which came with driver 525, in the driver's encoding.
pub(crate) const OLDEST_VERSION: u32 = 12_000;

static DRIVERS: AppendList<Driver> = AppendList::new();

pub(crate) struct Driver {
    library: &'static Library,
    /// The name under which the library was first opened.
    path: PathBuf,
    version: u32,
    origin: Origin,
    init: OnceLock<Result<(), CallError>>,
    companions: Once,
}

/// Loads the library at `path`. One that has been started before is found without a lock.
pub(crate) fn load(path: &Path) -> Result<&'static Library, LoadError> {
    match DRIVERS.iter().find(|driver| driver.path == path) {
        Some(driver) => Ok(driver.library),
        // SAFETY: the path is the driver's standard name, is in a folder where drivers are
        // installed, or was named as a CUDA driver by the program or its user. Such a library is
        // fit to load, and its `cu` functions have the signatures of the driver API.
        None => unsafe { Library::open(path) },
    }
}

/// The library's CUDA version, if it is one that we can use. This does not call `cuInit`.
pub(crate) fn version(library: &'static Library) -> Result<u32, Failure> {
    if let Some(driver) = DRIVERS.iter().find(|driver| ptr::eq(driver.library, library)) {
        driver.origin.check()?;
        return Ok(driver.version);
    }
    let mut version = 0;
    // SAFETY: the pointer is valid for the write, and this call needs no `cuInit`.
    unsafe { library.cuDriverGetVersion(&mut version) }.map_err(Error::from)?;
    let version = version.try_into().unwrap_or(0);
    if version < OLDEST_VERSION {
        return Err(Failure::TooOld { version });
    }
    Ok(version)
}

impl Driver {
    /// The driver in `library`, which came from `path`. Its first use calls `cuInit`.
    pub(crate) fn start(library: &'static Library, path: &Path) -> Result<&'static Self, Failure> {
        // Two paths may lead to one library, and two threads may get here at once.
        let driver = DRIVERS.find_or_try_push(
            |driver| ptr::eq(driver.library, library),
            || Self::new(library, path),
        )?;
        let api = driver.api()?;
        // SAFETY: zero is the only valid flag word.
        driver.init.get_or_init(|| unsafe { api.cuInit(0) }).map_err(Error::from)?;
        Ok(driver)
    }

    fn new(library: &'static Library, path: &Path) -> Result<Self, Failure> {
        let version = version(library)?;
        let (path, origin) = (path.to_owned(), Origin::here());
        Ok(Self { library, path, version, origin, init: OnceLock::new(), companions: Once::new() })
    }

    /// The driver's functions, or [`Error::Forked`] in a child of the process that started it.
    #[inline]
    pub(crate) fn api(&self) -> Result<&'static Library> {
        self.origin().check().map(|()| self.library)
    }

    /// Lets this driver compile PTX, for us and for the process's other libraries. It is left until
    /// the first context, since listing devices should not pay for it.
    pub(crate) fn load_companions(&self) {
        self.companions.call_once(|| companions::load_beside(&self.path));
    }

    /// The process that called `cuInit`.
    #[inline]
    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    /// The newest CUDA version that it supports, as 1000 × major + 10 × minor.
    pub(crate) fn version(&self) -> u32 {
        self.version
    }
}

/// Major and minor, from the driver's encoding of a CUDA version.
pub(crate) fn split_version(version: u32) -> (u32, u32) {
    (version / 1000, version % 1000 / 10)
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut driver = f.debug_struct("Driver");
        driver.field("path", &self.path).field("version", &self.version).finish_non_exhaustive()
    }
}

impl From<CallError> for Error {
    fn from(error: CallError) -> Self {
        match error.status() {
            Some(status) => Self::Driver(DriverError {
                call: error.function(),
                code: status.0,
                name: status.name(),
                sticky: status.is_sticky(),
            }),
            None => Self::Unsupported(error.to_string()),
        }
    }
}

/// Why a library that exists gave no GPU.
pub(crate) enum Failure {
    /// It does not load, or lacks a function.
    Invalid(String),
    Stub(String),
    TooOld {
        version: u32,
    },
    /// The driver's catch-all, which also covers a missing module and a forbidden node.
    NoDevice(String),
    Forked,
    Refused(DriverError),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Forked => Self::Forked,
            Error::Driver(error) => match CUresult(error.code) {
                CUresult::CUDA_ERROR_STUB_LIBRARY => Self::Stub(error.to_string()),
                CUresult::CUDA_ERROR_NO_DEVICE => Self::NoDevice(error.to_string()),
                _ => Self::Refused(error),
            },
            other => Self::Invalid(other.to_string()),
        }
    }
}

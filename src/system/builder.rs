//! Replacing the files, variables and libraries that a system sees.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::System;
use crate::DriverFault;
use crate::os::machine::{Environment, Machine};

/// Replaces what a [`System`] sees, so that tests run unprivileged and in parallel.
///
/// ```
/// use accel_device::{PlatformKind, System};
///
/// let bare = System::builder().root("/nonexistent").environment([("LANG", "C")]).build();
/// let choice = bare.choose()?;
/// assert_eq!(choice.platform(), PlatformKind::Host);
/// assert_eq!(choice.passed_over()[0].findings()[0].code(), "cuda.no-gpu");
/// # Ok::<(), accel_device::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct SystemBuilder {
    machine: Machine,
}

impl SystemBuilder {
    /// Reads `/sys`, `/proc` and `/dev` under this folder.
    ///
    /// The CUDA library is then sought only under it too, never through the dynamic loader.
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.machine.root = Some(folder.into()).filter(|folder| folder != Path::new("/"));
        self
    }

    /// Uses these variables and none of the process's.
    ///
    /// A driver still reads the process's own, so `CUDA_VISIBLE_DEVICES` here hides no GPU.
    pub fn environment<K, V>(mut self, variables: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.machine.environment = Environment::Given(variables.collect());
        self
    }

    /// Loads this CUDA driver library and no other, whatever `ACCEL_CUDA_LIBRARY` says.
    ///
    /// The path is not under the [`root`](Self::root). Its code runs in this process, so name only
    /// a library that you trust to implement the driver API.
    pub fn cuda_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.machine.cuda_library = Some(path.into());
        self
    }

    /// Loads this NVML library and no other, whatever `ACCEL_NVML_LIBRARY` says.
    ///
    /// A system with another root or another CUDA library uses the machine's own NVML only if it
    /// is named here, as `libnvidia-ml.so.1`. Name only a library that you trust.
    pub fn nvml_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.machine.nvml_library = Some(path.into());
        self
    }

    /// Never loads the CUDA driver, which has hung or crashed another process. CUDA is then unavailable,
    /// with the finding `cuda.init-timeout` or `cuda.init-crashed`.
    pub fn cuda_fault(mut self, fault: DriverFault) -> Self {
        self.machine.cuda_fault = Some(fault);
        self
    }

    /// Never loads NVML, which has hung or crashed another process. The GPUs stay usable, with a warning,
    /// and their holders are known by their descriptors alone.
    pub fn nvml_fault(mut self, fault: DriverFault) -> Self {
        self.machine.nvml_fault = Some(fault);
        self
    }

    /// Makes the system. Nothing is touched yet.
    pub fn build(self) -> System {
        System { machine: Arc::new(self.machine) }
    }
}

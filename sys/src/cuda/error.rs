//! Why a library would not load, and why a call failed.

use std::error::Error;
use std::fmt;
use std::path::{Path, PathBuf};

use super::CUresult;

/// The system's loader refused a library.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    pub(super) path: PathBuf,
    pub(super) message: String,
}

impl LoadError {
    /// The name or path that was asked for.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The loader's own words, which may be about a library that this one depends on.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        // The loader often starts with the path, and once is enough.
        let reason = self.message.strip_prefix(&format!("{path}: ")).unwrap_or(&self.message);
        write!(f, "cannot load {path}: {reason}")
    }
}

impl Error for LoadError {}

/// A driver function failed, or the library does not have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallError {
    /// The function ran and returned a status other than success.
    Failed {
        /// The function's symbol.
        function: &'static str,
        /// What it returned.
        status: CUresult,
    },
    /// The library does not export the function, so nothing ran.
    Missing {
        /// The function's symbol.
        function: &'static str,
    },
}

impl CallError {
    /// The function's symbol, such as `cuMemAlloc_v2`.
    pub fn function(self) -> &'static str {
        match self {
            Self::Failed { function, .. } | Self::Missing { function } => function,
        }
    }

    /// What the function returned, or `None` if the library lacks it.
    pub fn status(self) -> Option<CUresult> {
        match self {
            Self::Failed { status, .. } => Some(status),
            Self::Missing { .. } => None,
        }
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Failed { function, status } => write!(f, "{function} failed with {status}"),
            Self::Missing { function } => write!(f, "the CUDA driver library has no {function}"),
        }
    }
}

impl Error for CallError {}

//! The names of platforms and devices.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// A family of devices. It parses from and prints as `cuda`, `tpu` or `host`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PlatformKind {
    /// NVIDIA GPUs.
    Cuda,
    /// Cloud TPU chips.
    Tpu,
    /// The machine's own processors and memory.
    Host,
}

impl PlatformKind {
    pub(crate) const BY_PRIORITY: [Self; 3] = [Self::Cuda, Self::Tpu, Self::Host];

    /// The name that ids, `ACCEL_PLATFORMS` and finding codes use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Tpu => "tpu",
            Self::Host => "host",
        }
    }
}

impl FromStr for PlatformKind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let named = |kind: &Self| kind.name().eq_ignore_ascii_case(text.trim());
        Self::BY_PRIORITY.into_iter().find(named).ok_or_else(|| {
            let names = Self::BY_PRIORITY.map(Self::name).join(", ");
            Error::InvalidArgument(format!("{text:?} is not a platform; the platforms are {names}"))
        })
    }
}

impl fmt::Display for PlatformKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A device's name in this process: its platform, and its place among the visible devices.
///
/// ```
/// use accel_device::{DeviceId, PlatformKind};
///
/// let id: DeviceId = "cuda:1".parse()?;
/// assert_eq!((id.platform(), id.index()), (PlatformKind::Cuda, 1));
/// assert_eq!("host".parse::<DeviceId>()?.to_string(), "host:0");
/// # Ok::<(), accel_device::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeviceId {
    platform: PlatformKind,
    index: u32,
}

impl DeviceId {
    pub(crate) fn new(platform: PlatformKind, index: u32) -> Self {
        Self { platform, index }
    }

    /// The part before the colon.
    pub fn platform(self) -> PlatformKind {
        self.platform
    }

    /// The part after the colon. For a GPU it is the CUDA ordinal.
    pub fn index(self) -> u32 {
        self.index
    }
}

impl FromStr for DeviceId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (platform, index) = text.split_once(':').unwrap_or((text, "0"));
        match (platform.parse(), index.trim().parse()) {
            (Ok(platform), Ok(index)) => Ok(Self { platform, index }),
            _ => Err(Error::InvalidArgument(format!(
                "{text:?} is not a device id; write cuda:N, tpu:N or host"
            ))),
        }
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.platform, self.index))
    }
}

//! A family of devices, and what looking for them found.

use std::fmt;
use std::sync::Arc;

use crate::os::machine::Machine;
use crate::{Device, Finding, PlatformKind, Severity, cuda, host, tpu};

/// CUDA, Cloud TPU or the host, on one [`System`](crate::System).
#[derive(Clone, Debug)]
pub struct Platform {
    pub(crate) kind: PlatformKind,
    pub(crate) machine: Arc<Machine>,
}

impl Platform {
    /// Which platform this is.
    pub fn kind(&self) -> PlatformKind {
        self.kind
    }

    /// `cuda`, `tpu` or `host`.
    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    /// The usable devices, of which there is at least one, or why there are none.
    ///
    /// No context is created and no TPU node is opened. For CUDA, though, the first call loads the
    /// driver and calls `cuInit`, which may block, may create nodes in `/dev`, and leaves a child
    /// forked afterwards unable to use CUDA.
    pub fn devices(&self) -> Result<Vec<Device>, Unavailable> {
        self.offer(self.survey())
    }

    /// The devices to run on. Chips that are only worth a claim's try are none.
    pub(crate) fn ready_devices(&self) -> Result<Vec<Device>, Unavailable> {
        let survey = self.survey();
        match survey.status() {
            PlatformStatus::Ready => self.offer(survey),
            _ => Err(Unavailable { platform: self.kind, findings: survey.findings }),
        }
    }

    fn offer(&self, Survey { mut devices, findings }: Survey) -> Result<Vec<Device>, Unavailable> {
        devices.retain(Device::is_usable);
        if devices.is_empty() {
            return Err(Unavailable { platform: self.kind, findings });
        }
        Ok(devices)
    }

    /// Like [`devices`](Self::devices), but with the devices that cannot be used, and with the
    /// findings also when the platform works.
    pub fn survey(&self) -> Survey {
        match self.kind {
            PlatformKind::Host => host::survey(&self.machine),
            PlatformKind::Cuda if cfg!(target_os = "linux") => cuda::survey(&self.machine),
            PlatformKind::Tpu if cfg!(target_os = "linux") => tpu::survey(&self.machine),
            PlatformKind::Cuda => unsupported("cuda.no-gpu"),
            PlatformKind::Tpu => unsupported("tpu.no-chip"),
        }
    }
}

fn unsupported(code: &'static str) -> Survey {
    Survey::without_devices([Finding::info(code, "unsupported on this operating system")])
}

/// Everything that one look at a platform found.
#[derive(Clone, Debug)]
pub struct Survey {
    pub(crate) devices: Vec<Device>,
    pub(crate) findings: Vec<Finding>,
}

impl Survey {
    pub(crate) fn without_devices(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self { devices: Vec::new(), findings: findings.into_iter().collect() }
    }

    /// Whether the platform can be used. TPU chips that are all dead, not ready or forbidden make
    /// it unusable, though each is still offered for a claim to try.
    pub fn status(&self) -> PlatformStatus {
        let has_error = self.findings.iter().any(|finding| finding.severity() == Severity::Error);
        if !has_error && self.devices.iter().any(Device::is_usable) {
            PlatformStatus::Ready
        } else if self.findings.iter().all(|finding| finding.severity() == Severity::Info) {
            PlatformStatus::Absent
        } else {
            PlatformStatus::Unusable
        }
    }

    /// The visible devices, [usable](Device::is_usable) or not.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// What is worth knowing, root cause first.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

/// Whether a platform can be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PlatformStatus {
    /// It has a usable device.
    Ready,
    /// The machine has no such hardware, and nothing is wrong.
    Absent,
    /// Something stands in the way.
    Unusable,
}

impl fmt::Display for PlatformStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Absent => "absent",
            Self::Unusable => "unusable",
        })
    }
}

/// Why a platform, or the device that was asked of it, cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Unavailable {
    pub(crate) platform: PlatformKind,
    pub(crate) findings: Vec<Finding>,
}

impl Unavailable {
    /// The platform in question.
    pub fn platform(&self) -> PlatformKind {
        self.platform
    }

    /// The reasons, root cause first. There is at least one.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is unavailable", self.platform)?;
        let Some(cause) = self.findings.first() else { return Ok(()) };
        write!(f, ": {cause}")?;
        cause.remedy().map_or(Ok(()), |remedy| write!(f, "; {remedy}"))
    }
}

//! A family of devices.

use std::sync::Arc;

use crate::os::machine::Machine;
use crate::{Device, Finding, PlatformKind, PlatformStatus, Survey, Unavailable, cuda, host, tpu};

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

//! `devices holders`: who holds each accelerator, or any path, and libtpu's lock.

pub mod json;
mod text;

use std::path::{Path, PathBuf};

use accel_device::{DeviceId, Holder, Holders, PlatformKind, System, Target};
use anyhow::bail;
use serde_json::Value;

use crate::output::Report;

#[derive(clap::Args)]
pub struct Args {
    /// Devices, such as cuda:0 or tpu:1, or any paths [default: every accelerator]
    #[arg(value_name = "DEVICE|PATH")]
    names: Vec<PathBuf>,
}

/// A device or a path.
pub struct Subject {
    pub name: String,
    paths: Vec<PathBuf>,
    target: Target,
}

impl Subject {
    /// A file that is named like a device can be written `./tpu:0`.
    pub fn find(system: &System, name: &Path) -> anyhow::Result<Self> {
        let text = name.to_string_lossy();
        let Ok(id) = text.parse::<DeviceId>() else {
            if !text.contains('/') && !name.exists() {
                bail!("{text:?} is neither a file nor a device, such as cuda:0 or tpu:0");
            }
            return Ok(Self { name: text.into(), paths: vec![name.into()], target: name.into() });
        };
        // A device that cannot be used may still be held.
        let survey = system.platform(id.platform()).survey();
        match survey.devices().iter().find(|device| device.id() == id) {
            Some(device) => Ok(device.into()),
            None => Ok((&system.device(&text)?).into()),
        }
    }
}

impl From<&accel_device::Device> for Subject {
    fn from(device: &accel_device::Device) -> Self {
        Self { name: device.id().to_string(), paths: device.paths().into(), target: device.into() }
    }
}

/// One look at some subjects.
pub struct Census {
    pub subjects: Vec<(Subject, Holders)>,
    tpu_lock: Holders,
}

impl Census {
    pub fn take(system: &System, subjects: Vec<Subject>) -> anyhow::Result<Self> {
        let targets = subjects.iter().map(|subject| subject.target.clone());
        let mut found = system.holders(targets.chain([Target::TpuLock]))?;
        let tpu_lock = found.pop().expect("each target has its answer");
        Ok(Self { subjects: subjects.into_iter().zip(found).collect(), tpu_lock })
    }
}

pub fn run(system: &System, args: &Args) -> anyhow::Result<Census> {
    let mut subjects = Vec::new();
    for name in &args.names {
        subjects.push(Subject::find(system, name)?);
    }
    if subjects.is_empty() {
        for platform in system.platforms().iter().filter(|it| it.kind() != PlatformKind::Host) {
            subjects.extend(platform.survey().devices().iter().map(Subject::from));
        }
    }
    Census::take(system, subjects)
}

/// The holders without this command, which opens each GPU just by listing it.
pub fn others(holders: &Holders) -> impl Iterator<Item = &Holder> {
    holders.processes().iter().filter(|it| it.counts() || it.pid() != std::process::id())
}

impl Report for Census {
    fn text(&self) -> String {
        text::census(self)
    }

    fn json(&self) -> Value {
        json::census(self)
    }

    fn complaint(&self) -> Option<String> {
        None
    }
}

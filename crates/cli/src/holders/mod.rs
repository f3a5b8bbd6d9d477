//! `devices holders`: who holds each accelerator, or any path, and libtpu's lock.

pub mod json;
mod text;

use std::path::{Path, PathBuf};
use std::time::Duration;

use accel_device::{
    DeviceId, Finding, Holder, Holders, PlatformKind, Severity, Survey, System, Target,
};
use anyhow::bail;
use serde_json::Value;

use crate::output::Report;
use crate::worker::Timeout;

#[derive(clap::Args)]
pub struct Args {
    /// Devices, such as cuda:0 or tpu:1, or any paths [default: every accelerator]
    #[arg(value_name = "DEVICE|PATH")]
    names: Vec<PathBuf>,

    #[command(flatten)]
    driver: Timeout,
}

impl Args {
    pub fn driver_limit(&self) -> Option<Duration> {
        (self.names.is_empty() || names_a_gpu(&self.names)).then_some(self.driver.timeout)
    }
}

pub fn names_a_gpu(names: &[PathBuf]) -> bool {
    let mut ids = names.iter().filter_map(|name| name.to_str()?.parse::<DeviceId>().ok());
    ids.any(|id| id.platform() == PlatformKind::Cuda)
}

/// A device or a path.
pub struct Subject {
    pub name: String,
    paths: Vec<PathBuf>,
    /// The finding tells of a driver that failed, and so left the state unknown.
    target: Result<Target, Finding>,
}

impl Subject {
    /// A file that is named like a device can be written `./tpu:0`.
    pub fn find(system: &System, name: &Path) -> anyhow::Result<Self> {
        let text = name.to_string_lossy();
        let Ok(id) = text.parse::<DeviceId>() else {
            if !text.contains('/') && !name.exists() {
                bail!("{text:?} is neither a file nor a device, such as cuda:0 or tpu:0");
            }
            return Ok(Self {
                name: text.into(),
                paths: vec![name.into()],
                target: Ok(name.into()),
            });
        };
        // A device that cannot be used may still be held.
        let survey = system.platform(id.platform()).survey();
        if let Some(unknown) = Self::out_of_reach(&text, &survey) {
            return Ok(unknown);
        }
        match survey.devices().iter().find(|device| device.id() == id) {
            Some(device) => Ok(device.into()),
            None => Ok((&system.device(&text)?).into()),
        }
    }

    fn out_of_reach(name: &str, survey: &Survey) -> Option<Self> {
        let fault = survey.findings().iter().find(|finding| {
            matches!(finding.code(), "cuda.init-timeout" | "cuda.init-crashed")
                && finding.severity() == Severity::Error
        })?;
        Some(Self { name: name.to_owned(), paths: Vec::new(), target: Err(fault.clone()) })
    }

    /// A driver that will not start, as after an upgrade, lists no GPU while jobs still run on them.
    fn unlisted(platform: PlatformKind, survey: &Survey) -> Option<Self> {
        let is_unlisted = platform == PlatformKind::Cuda && survey.devices().is_empty();
        let fault =
            survey.findings().iter().find(|it| is_unlisted && it.severity() == Severity::Error)?;
        Some(Self { name: platform.to_string(), paths: Vec::new(), target: Err(fault.clone()) })
    }

    fn fault(&self) -> Option<String> {
        let fault = self.target.as_ref().err()?;
        Some(format!("{fault}; `devices holders /dev/nvidia0` needs no driver"))
    }
}

impl From<&accel_device::Device> for Subject {
    fn from(device: &accel_device::Device) -> Self {
        Self {
            name: device.id().to_string(),
            paths: device.paths().into(),
            target: Ok(device.into()),
        }
    }
}

/// One look at some subjects.
pub struct Census {
    pub subjects: Vec<(Subject, Holders)>,
    tpu_lock: Holders,
}

impl Census {
    pub fn take(system: &System, subjects: Vec<Subject>) -> anyhow::Result<Self> {
        let targets = subjects.iter().filter_map(|subject| subject.target.clone().ok());
        let mut found = system.holders(targets.chain([Target::TpuLock]))?.into_iter();
        let mut next = || found.next().expect("each target has its answer");
        let answer = |subject: Subject| {
            let holders = if subject.target.is_ok() { next() } else { Holders::default() };
            (subject, holders)
        };
        Ok(Self { subjects: subjects.into_iter().map(answer).collect(), tpu_lock: next() })
    }
}

pub fn run(system: &System, args: &Args) -> anyhow::Result<Census> {
    let mut subjects = Vec::new();
    for name in &args.names {
        subjects.push(Subject::find(system, name)?);
    }
    if subjects.is_empty() {
        for platform in system.platforms().iter().filter(|it| it.kind() != PlatformKind::Host) {
            let survey = platform.survey();
            let unknown = Subject::out_of_reach(platform.name(), &survey);
            subjects.extend(unknown.or_else(|| Subject::unlisted(platform.kind(), &survey)));
            subjects.extend(survey.devices().iter().map(Subject::from));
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

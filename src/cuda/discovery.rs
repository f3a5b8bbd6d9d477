//! Starting the driver and listing its GPUs. The host is consulted only to explain a failure.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use accel_device_sys::cuda::{Library, LoadError};

use super::diagnosis::{health, library, start};
use super::driver::{self, Driver, Failure, Gpu};
use super::locate::{self, Candidate, Place};
use crate::os::machine::Machine;
use crate::{Device, DeviceId, Error, Finding, PlatformKind, Result, Severity, Survey};

pub(super) fn survey(machine: &Arc<Machine>) -> Survey {
    with_library(machine, |library, path| {
        let mut survey = list(Driver::start(library, path)?, machine)?;
        survey.findings.extend(health::nvml_fault(machine));
        Ok(survey)
    })
}

/// What a survey would find wrong, as far as that shows without `cuInit`.
pub(super) fn inspect(machine: &Machine) -> Vec<Finding> {
    let look = |library, path: &Path| {
        driver::version(library)?;
        let file = file_of(library).unwrap_or_else(|| path.to_owned());
        Ok(Survey::without_devices(start::without_init(machine, &file)))
    };
    with_library(machine, look).findings
}

/// Loads the driver library and passes it to `look`. A failure of either becomes findings.
fn with_library(
    machine: &Machine,
    look: impl FnOnce(&'static Library, &Path) -> Result<Survey, Failure>,
) -> Survey {
    let candidates = locate::candidates(machine);
    if let Some(fault) = &machine.cuda_fault {
        return Survey::without_devices(start::driver_fault(machine, candidates.first(), fault));
    }
    let mut attempts = candidates.iter().map(|each| (each, driver::load(&each.path)));
    let found = attempts.find(|(_, loaded)| !loaded.as_ref().is_err_and(is_absent));
    let Some((&Candidate { ref path, place }, loaded)) = found else {
        return Survey::without_devices(start::no_library(machine, candidates.first()));
    };

    let listed = match &loaded {
        Ok(library) => look(library, path),
        Err(error) => Err(Failure::Invalid(error.to_string())),
    };
    let mut survey = listed.unwrap_or_else(|failure| {
        let path = loaded.ok().and_then(file_of).unwrap_or_else(|| path.clone());
        Survey::without_devices(start::failure(machine, &Candidate { path, place }, failure))
    });
    if let Place::KnownFolder(folder) = place {
        survey.findings.push(library::off_path(folder));
    }
    survey
}

/// The library's real path, which shows a stub's folder or a driver's version.
fn file_of(library: &Library) -> Option<PathBuf> {
    library.path()?.canonicalize().ok()
}

/// Tells a library that is not there from one that will not load.
fn is_absent(error: &LoadError) -> bool {
    let path = error.path();
    if path.components().count() > 1 {
        return matches!(path.try_exists(), Ok(false));
    }
    // For a bare name only the loader knows. It names the file that it missed, which may be a
    // dependency, and gives the reason in the program's language.
    const ENOENT: i32 = 2;
    let reason = io::Error::from_raw_os_error(ENOENT).to_string();
    let reason = reason.split(" (").next().unwrap_or_default();
    error.message().contains(&format!("{}: ", path.display())) && error.message().contains(reason)
}

fn list(driver: &'static Driver, machine: &Arc<Machine>) -> Result<Survey, Failure> {
    let count = Gpu::count(driver)?;
    if count == 0 {
        return Err(Failure::NoDevice("cuDeviceGetCount gave 0".to_owned()));
    }
    let mut survey = Survey::without_devices([]);
    for ordinal in 0..count {
        match describe(driver, ordinal, machine) {
            Ok(device) => survey.devices.push(device),
            // One GPU that has fallen off the bus must not hide the others.
            Err(Error::Driver(error)) => {
                survey.findings.push(health::cannot_describe(id(ordinal), &error))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let severity = Severity::of_device_fault(!survey.devices.is_empty());
    survey.findings = survey.findings.into_iter().map(|it| it.with_severity(severity)).collect();
    Ok(survey)
}

fn describe(driver: &'static Driver, ordinal: u32, machine: &Arc<Machine>) -> Result<Device> {
    let gpu = Gpu::new(driver, ordinal, machine)?;
    Ok(Device::new(id(gpu.ordinal), gpu.facts(machine)?, gpu, machine))
}

fn id(ordinal: u32) -> DeviceId {
    DeviceId::new(PlatformKind::Cuda, ordinal)
}

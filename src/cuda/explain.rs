//! Turning a failure to start the driver into findings.

use std::path::Path;

use accel_device_sys::cuda::CUresult;

use super::driver::{OLDEST_VERSION, split_version};
use super::locate::{Candidate, KNOWN_FOLDERS, LIBRARY_NAME, LIBRARY_VARIABLE, Place};
use super::{hardware, kernel_side, pairing, visibility};
use crate::os::machine::Machine;
use crate::{DeviceId, DriverError, Error, Finding, Severity};

const ASK_THE_KERNEL: &str =
    "run `nvidia-smi`, and read what NVRM reported in the kernel log (`dmesg`)";

/// Why a library that exists gave no GPU.
pub(super) enum Failure {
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

pub(super) fn no_library(machine: &Machine, tried: Option<&Candidate>) -> Vec<Finding> {
    const CODE: &str = "cuda.library-missing";
    if let Some(Candidate { path, place: Place::Chosen(setting) }) = tried {
        let finding = Finding::error(CODE, format!("{} does not exist", path.display()))
            .with_evidence([format!("{setting} names it, so no other library is tried")])
            .with_remedy(format!("correct {setting}, or leave it unset"));
        return vec![finding];
    }
    let folders = KNOWN_FOLDERS.join(", ");
    let searched = format!("{LIBRARY_NAME} is not on the loader's path, nor in {folders}");
    let gpus = hardware::evidence(machine);
    if gpus.is_empty() {
        return vec![no_gpu(machine).with_evidence([searched])];
    }
    let remedy = match machine.is_container() {
        true => "start the container through NVIDIA's runtime, as with `--gpus all`",
        false => "install NVIDIA's driver",
    };
    let missing = Finding::error(CODE, format!("there is an NVIDIA GPU but no {LIBRARY_NAME}"))
        .with_evidence(gpus)
        .with_evidence([searched])
        .with_remedy(format!("{remedy}, or set {LIBRARY_VARIABLE} to the library's path"));
    let mut findings = with_host(machine, Some(missing), false);
    // The package that brings the library brings the module too.
    findings.retain(|finding| finding.code() != "cuda.module-not-loaded");
    findings
}

/// What the host says against a library that has not been started.
pub(super) fn untried(machine: &Machine, library: &Path) -> Vec<Finding> {
    if hardware::evidence(machine).is_empty() {
        return vec![no_gpu(machine)];
    }
    with_host(machine, pairing::fault(machine, library), false)
}

/// A finding about the library, among the host's, in the order in which they must be put right.
fn with_host(machine: &Machine, library: Option<Finding>, after_init: bool) -> Vec<Finding> {
    if hardware::evidence(machine).is_empty() {
        return library.into_iter().collect();
    }
    let kernel = kernel_side::wrong_driver(machine).or_else(|| kernel_side::no_module(machine));
    // Without the module there are no nodes, which is no news.
    let has_module = kernel.as_ref().is_none_or(|it| it.severity() != Severity::Error);
    let nodes = if has_module { kernel_side::nodes(machine, after_init) } else { Vec::new() };
    let all = kernel.into_iter().chain(library).chain(nodes).chain(hidden(machine));
    let mut findings: Vec<_> = all.collect();
    findings.sort_by_key(|finding| finding.severity() == Severity::Info);
    findings
}

/// A build image often carries a stub, which harms nobody where there is no GPU.
pub(super) fn harmless_without_gpu(
    machine: &Machine,
    library: Option<&Candidate>,
    finding: &Finding,
) -> Option<Vec<Finding>> {
    let is_chosen = library.is_some_and(|library| matches!(library.place, Place::Chosen(_)));
    (!is_chosen && hardware::evidence(machine).is_empty())
        .then(|| vec![no_gpu(machine), finding.clone().with_severity(Severity::Info)])
}

pub(super) fn off_path(folder: &str) -> Finding {
    Finding::info("cuda.library-off-path", format!("using {LIBRARY_NAME} from {folder}"))
        .with_evidence([format!("the dynamic loader does not find {LIBRARY_NAME}")])
        .with_remedy(format!("add {folder} to LD_LIBRARY_PATH, so that other programs find it too"))
}

/// A GPU that the driver counts but cannot describe.
pub(super) fn mute(device: DeviceId, error: &DriverError) -> Finding {
    Finding::error("cuda.init-failed", format!("the driver cannot describe {device}"))
        .with_device(device)
        .with_evidence([error.to_string()])
        .with_remedy("look for Xid messages in the kernel log (`dmesg`)")
}

pub(super) fn failure(machine: &Machine, library: &Candidate, failure: Failure) -> Vec<Finding> {
    let name = library.path.display();
    let of_the_library = match failure {
        Failure::Forked => {
            return vec![forked("this process is a fork of the one that called cuInit")];
        }
        Failure::NoDevice(answer) => return no_device(machine, library, answer),
        Failure::Refused(error) => return refused(machine, library, &error),
        Failure::Invalid(reason) => {
            Finding::error("cuda.library-invalid", format!("{name} is not a working CUDA driver"))
                .with_evidence([reason])
                .with_remedy(match library.place {
                    Place::Chosen(setting) => format!("point {setting} at NVIDIA's {LIBRARY_NAME}"),
                    _ => "reinstall NVIDIA's driver".to_owned(),
                })
        }
        Failure::Stub(answer) => Finding::error(
            "cuda.library-stub",
            format!("{name} is the toolkit's stub, not a driver"),
        )
        .with_evidence([answer])
        .with_remedy(match library.place {
            Place::Chosen(setting) => format!("point {setting} at NVIDIA's {LIBRARY_NAME}"),
            _ => "take the `stubs` folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d".into(),
        }),
        Failure::TooOld { version } => too_old(library, version),
    };

    harmless_without_gpu(machine, Some(library), &of_the_library)
        .unwrap_or_else(|| with_host(machine, Some(of_the_library), false))
}

fn no_gpu(machine: &Machine) -> Finding {
    Finding::info("cuda.no-gpu", "no NVIDIA GPU found")
        .with_evidence([machine.bus().lacks("NVIDIA GPU")])
}

fn too_old(library: &Candidate, version: u32) -> Finding {
    let [found, needed] = [version, OLDEST_VERSION].map(|version| {
        let (major, minor) = split_version(version);
        format!("CUDA {major}.{minor}")
    });
    Finding::error(
        "cuda.driver-too-old",
        format!("the driver supports {found}, but {needed} is needed"),
    )
    .with_evidence([format!("cuDriverGetVersion of {} gave {version}", library.path.display())])
    .with_remedy("install NVIDIA driver 525 or later")
}

fn forked(evidence: impl Into<String>) -> Finding {
    Finding::error("cuda.forked", "this process was forked after its parent started CUDA")
        .with_evidence([evidence.into()])
        .with_remedy("start workers with exec or spawn, or use CUDA only after forking")
}

fn no_device(machine: &Machine, library: &Candidate, answer: String) -> Vec<Finding> {
    let gpus = hardware::evidence(machine);
    if gpus.is_empty() {
        let hidden = hidden(machine).filter(|_| !machine.bus().is_readable());
        return vec![hidden.unwrap_or_else(|| no_gpu(machine)).with_evidence([answer])];
    }
    let value = machine.environment.get_raw(visibility::VARIABLE);
    let unexplained =
        Finding::error("cuda.init-failed", "there is an NVIDIA GPU, but the driver offers none")
            .with_evidence(gpus)
            .with_evidence(value.map(|value| format!("{}={value:?}", visibility::VARIABLE)))
            .with_remedy(ASK_THE_KERNEL);
    // A driver that is shown no GPU stops before it makes the nodes that it would have needed.
    let after_init = hidden(machine).is_none();
    let causes = with_host(machine, pairing::fault(machine, &library.path), after_init);
    explained(causes, unexplained, answer)
}

/// The causes, or `otherwise` if none is grave enough. The first gets the driver's answer.
fn explained(mut causes: Vec<Finding>, otherwise: Finding, answer: String) -> Vec<Finding> {
    let first = match causes.first() {
        Some(first) if first.severity() != Severity::Info => causes.remove(0),
        _ => otherwise,
    };
    causes.insert(0, first.with_evidence([answer]));
    causes
}

fn hidden(machine: &Machine) -> Option<Finding> {
    let variable = visibility::VARIABLE;
    let value = machine.environment.get_raw(variable)?;
    let reason = visibility::why_empty(&value, kernel_side::gpus_within_reach(machine))?;
    let finding =
        Finding::warning("cuda.hidden-by-env", format!("{variable}={value:?} hides every GPU"))
            .with_evidence([reason.to_owned()])
            .with_remedy(format!("unset {variable}, or list GPUs in it, as in 0,1"));
    Some(finding)
}

fn refused(machine: &Machine, library: &Candidate, error: &DriverError) -> Vec<Finding> {
    let answer = format!("{}: {error}", library.path.display());
    let (mut cause, mut remedy) = (pairing::fault(machine, &library.path), ASK_THE_KERNEL);
    let status = CUresult(error.code);
    match status {
        // Another library in the parent made the call, so this one never saw it.
        CUresult::CUDA_ERROR_NOT_INITIALIZED if error.call == "cuInit" => {
            return vec![forked(error.to_string())];
        }
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH
        | CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            cause = Some(pairing::mismatch(machine, &library.path));
        }
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => cause = Some(no_fabric(machine)),
        CUresult::CUDA_ERROR_INVALID_DEVICE => {
            cause = cause.or_else(|| hidden(machine));
            remedy = "check that CUDA_VISIBLE_DEVICES names each GPU only once";
        }
        CUresult::CUDA_ERROR_UNKNOWN => {
            remedy = "reload nvidia_uvm, which a suspend can break: \
                      `rmmod nvidia_uvm && modprobe nvidia_uvm`";
        }
        _ => {}
    }
    let after_init = cause.is_none();
    let mut causes = with_host(machine, cause, after_init);
    causes.dedup();
    let unexplained = Finding::error("cuda.init-failed", error.to_string()).with_remedy(remedy);
    // The variable cannot make the driver fail in any other way, so it must not take the blame.
    let is_grave = |cause: &Finding| cause.severity() == Severity::Error;
    if status != CUresult::CUDA_ERROR_INVALID_DEVICE && !causes.iter().any(is_grave) {
        causes.insert(0, unexplained.clone());
    }
    explained(causes, unexplained, answer)
}

fn no_fabric(machine: &Machine) -> Finding {
    let switches = Some(hardware::switches(machine)).filter(|&count| count > 0);
    Finding::error("cuda.fabric-not-ready", "the NVLink fabric has not been set up")
        .with_evidence(switches.map(|count| format!("NVSwitch devices on the bus: {count}")))
        .with_remedy("start nvidia-fabricmanager on the host, in the same version as the driver")
}

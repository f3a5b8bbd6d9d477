//! Turning a failure to start the driver into findings.

use accel_device_sys::cuda::CUresult;

use super::driver::{OLDEST_VERSION, split_version};
use super::gpu::module_version;
use super::locate::{Candidate, KNOWN_FOLDERS, LIBRARY_NAME, LIBRARY_VARIABLE, Place};
use super::{hardware, visibility};
use crate::machine::Machine;
use crate::{DeviceId, DriverError, Error, Finding, Severity};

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

pub(super) fn no_library(machine: &Machine, tried: Option<&Candidate>) -> Finding {
    if let Some(Candidate { path, place: Place::Chosen(setting) }) = tried {
        return Finding::error(
            "cuda.library-missing",
            format!("{} does not exist", path.display()),
        )
        .with_evidence([format!("{setting} names it, so no other library is tried")])
        .with_remedy(format!("correct {setting}, or leave it unset"));
    }
    let folders = KNOWN_FOLDERS.join(", ");
    let searched = format!("{LIBRARY_NAME} is not on the loader's path, nor in {folders}");
    let gpus = hardware::evidence(machine);
    if gpus.is_empty() {
        return no_gpu(machine).with_evidence([searched]);
    }
    Finding::error("cuda.library-missing", format!("there is an NVIDIA GPU but no {LIBRARY_NAME}"))
        .with_evidence(gpus)
        .with_evidence([searched])
        .with_remedy(format!(
            "install NVIDIA's driver, start the container with `--gpus all`, \
             or set {LIBRARY_VARIABLE} to the library's path"
        ))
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
        Failure::NoDevice(answer) => return vec![no_device(machine, answer)],
        Failure::Refused(error) => return vec![refused(machine, library, &error)],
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

    // A build image often carries a stub, which harms nobody where there is no GPU.
    if !matches!(library.place, Place::Chosen(_)) && hardware::evidence(machine).is_empty() {
        return vec![no_gpu(machine), of_the_library.with_severity(Severity::Info)];
    }
    vec![of_the_library]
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

fn no_device(machine: &Machine, answer: String) -> Finding {
    let gpus = hardware::evidence(machine);
    let surely_none = gpus.is_empty() && machine.bus().is_readable();
    match hidden(machine) {
        Some(hidden) if !surely_none => hidden.with_evidence([answer]).with_evidence(gpus),
        _ if gpus.is_empty() => no_gpu(machine).with_evidence([answer]),
        _ => {
            let value = machine.environment.get_raw(visibility::VARIABLE);
            Finding::error("cuda.init-failed", "there is an NVIDIA GPU, but the driver offers none")
                .with_evidence([answer])
                .with_evidence(gpus)
                .with_evidence(value.map(|value| format!("{}={value:?}", visibility::VARIABLE)))
                .with_remedy(
                    "check that the nvidia kernel module is loaded, \
                     and that this user may open /dev/nvidiactl and /dev/nvidia0",
                )
        }
    }
}

fn hidden(machine: &Machine) -> Option<Finding> {
    let variable = visibility::VARIABLE;
    let value = machine.environment.get_raw(variable)?;
    let gpus = Some(hardware::on_bus(machine).count()).filter(|&count| count > 0);
    let reason = visibility::why_empty(&value, gpus)?;
    let finding =
        Finding::warning("cuda.hidden-by-env", format!("{variable}={value:?} hides every GPU"))
            .with_evidence([reason.to_owned()])
            .with_remedy(format!("unset {variable}, or list GPUs in it, as in 0,1"));
    Some(finding)
}

fn refused(machine: &Machine, library: &Candidate, error: &DriverError) -> Finding {
    let failed = |remedy| Finding::error("cuda.init-failed", error.to_string()).with_remedy(remedy);
    let mismatch = |remedy| {
        let module = module_version(machine);
        Finding::error(
            "cuda.version-mismatch",
            "the driver library and the kernel module differ in version",
        )
        .with_evidence(module.map(|version| format!("the kernel module is {version}")))
        .with_remedy(remedy)
    };
    let finding = match CUresult(error.code) {
        // Another library in the parent made the call, so this one never saw it.
        CUresult::CUDA_ERROR_NOT_INITIALIZED if error.call == "cuInit" => {
            return forked(error.to_string());
        }
        CUresult::CUDA_ERROR_INVALID_DEVICE => hidden(machine)
            .unwrap_or_else(|| failed("check that CUDA_VISIBLE_DEVICES names each GPU only once")),
        CUresult::CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => mismatch(
            "reboot if the driver was upgraded; in a container, \
             take CUDA's `compat` folder off the library path",
        ),
        CUresult::CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => mismatch(
            "this GPU has no forward compatibility: take CUDA's `compat` folder \
             off the library path, or upgrade the host's driver and reboot",
        ),
        CUresult::CUDA_ERROR_SYSTEM_NOT_READY => {
            Finding::error("cuda.fabric-not-ready", "the NVLink fabric has not been set up")
                .with_remedy(
                    "start nvidia-fabricmanager on the host, in the same version as the driver",
                )
        }
        CUresult::CUDA_ERROR_UNKNOWN => {
            failed("load or reload the nvidia_uvm module, as with `nvidia-modprobe -u -c 0`")
        }
        _ => failed("run `nvidia-smi`, and read what NVRM reported in the kernel log (`dmesg`)"),
    };
    finding.with_evidence([format!("{}: {error}", library.path.display())])
}

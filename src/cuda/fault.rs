//! Findings about a library that hung or crashed another process, and so is left unloaded.

use super::explain::harmless_without_gpu;
use super::hardware;
use super::locate::Candidate;
use crate::os::machine::Machine;
use crate::{DriverFault, Finding, Severity};

/// Of the host, this reads only the bus: the module's own files may hang as the driver did.
pub(super) fn of_driver(
    machine: &Machine,
    library: Option<&Candidate>,
    fault: &DriverFault,
) -> Vec<Finding> {
    let name = library.map(|library| format!("the library is {}", library.path.display()));
    let finding = describe("the CUDA driver", fault).with_evidence(name);
    let finding = finding.with_evidence(hardware::evidence(machine));
    harmless_without_gpu(machine, library, &finding).unwrap_or_else(|| vec![finding])
}

pub(super) fn of_nvml(machine: &Machine) -> Option<Finding> {
    let finding = describe("NVML", machine.nvml_fault.as_ref()?)
        .with_evidence(["without it, used memory and compute processes are unknown".to_owned()]);
    Some(finding.with_severity(Severity::Warning))
}

fn describe(library: &str, fault: &DriverFault) -> Finding {
    let (code, remedy) = match fault {
        DriverFault::TimedOut(_) => (
            "cuda.init-timeout",
            "look for Xid messages in `dmesg`, and reboot if a GPU is stuck; \
             if the GPUs are only slow to start, run nvidia-persistenced or allow more time",
        ),
        DriverFault::Crashed(_) => (
            "cuda.init-crashed",
            "look for NVRM messages in `dmesg`, and reinstall NVIDIA's driver",
        ),
    };
    Finding::error(code, format!("{library} {fault}")).with_remedy(remedy)
}

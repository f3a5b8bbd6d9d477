//! Whether the `nvidia` kernel module is loaded, and has the GPUs.

use crate::Finding;
use crate::cuda::hardware;
use crate::finding::Code;
use crate::os::machine::Machine;

pub(super) fn is_loaded(machine: &Machine) -> bool {
    ["/proc/driver/nvidia", "/sys/module/nvidia"].iter().any(|path| machine.exists(path))
        || hardware::on_bus(machine).any(|gpu| gpu.driver().as_deref() == Some("nvidia"))
}

/// Reports a GPU that is bound to another kernel driver: an error if `nvidia` has none.
pub(crate) fn wrong_driver(machine: &Machine) -> Option<Finding> {
    if hardware::needs_no_module(machine) {
        return None;
    }
    let drivers: Vec<_> = hardware::on_bus(machine).filter_map(|gpu| gpu.driver()).collect();
    let other = drivers.iter().find(|name| *name != "nvidia")?;
    let nvidia_has_one = drivers.iter().any(|name| name == "nvidia");
    let finding = if nvidia_has_one { Finding::info } else { Finding::error };
    let remedy = match other.as_str() {
        "nouveau" => "blacklist nouveau in /etc/modprobe.d, rebuild the initramfs, and reboot",
        _ => "unless it is meant for a virtual machine, unbind the GPU and load the nvidia module",
    };
    let summary = format!("a GPU is bound to {other}, not to nvidia");
    let finding = finding(Code::CudaWrongKernelDriver, summary);
    Some(finding.with_evidence(hardware::evidence(machine)).with_remedy(remedy))
}

pub(super) fn not_loaded(machine: &Machine) -> Option<Finding> {
    let is_unbound = hardware::on_bus(machine).next().is_some()
        && hardware::on_bus(machine).all(|gpu| gpu.driver().is_none());
    if !is_unbound || is_loaded(machine) || hardware::needs_no_module(machine) {
        return None;
    }
    let kernel_without_module = machine.read("/proc/sys/kernel/osrelease").filter(|release| {
        let index = machine.read(format!("/lib/modules/{release}/modules.dep"));
        index.is_some_and(|it| !it.contains("/nvidia.ko") && !it.contains("/nvidia-current"))
    });
    let remedy = match kernel_without_module {
        Some(_) => {
            "build it for this kernel: install the kernel's headers, then `dkms autoinstall`"
        }
        None => "run `modprobe nvidia` as root on the host; if that fails, `dmesg` says why",
    };
    let finding =
        Finding::error(Code::CudaModuleNotLoaded, "the nvidia kernel module is not loaded")
            .with_evidence(hardware::evidence(machine))
            .with_evidence(["/proc/driver/nvidia does not exist".to_owned()])
            .with_evidence(
                kernel_without_module
                    .map(|release| format!("/lib/modules/{release} has no such module")),
            );
    Some(finding.with_remedy(remedy))
}

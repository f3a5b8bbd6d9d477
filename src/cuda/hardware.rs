//! What the host shows of NVIDIA GPUs without the driver's help.

use crate::machine::Machine;
use crate::pci::Function;

const NVIDIA: u32 = 0x10de;
const DISPLAY_CLASS: u32 = 0x03;

/// Signs of a GPU where the bus shows none: in a sandbox, on WSL, and on Jetson old and new.
/// `/dev/nvidiactl` is not among them, since a failing `cuInit` creates it.
const SIGNS: [&str; 5] = [
    "/proc/driver/nvidia/gpus",
    "/dev/nvidia0",
    "/usr/lib/wsl/lib/libcuda.so.1",
    "/dev/nvhost-gpu",
    "/dev/nvgpu",
];

/// The GPUs on the bus, without NVIDIA's audio functions, bridges and switches.
pub(super) fn on_bus(machine: &Machine) -> impl Iterator<Item = Function<'_>> {
    let is_gpu =
        |gpu: &Function<'_>| gpu.number("class").is_none_or(|class| class >> 16 == DISPLAY_CLASS);
    Function::of_vendor(machine, NVIDIA).filter(is_gpu)
}

/// Evidence that the machine has a GPU; empty if there is none.
pub(super) fn evidence(machine: &Machine) -> Vec<String> {
    let gpus = on_bus(machine).map(|gpu| {
        let driver = gpu.driver().unwrap_or_else(|| "no kernel driver".to_owned());
        format!("{} is an NVIDIA GPU, bound to {driver}", gpu.address)
    });
    let mut evidence: Vec<_> = gpus.collect();
    if evidence.is_empty() {
        let signs = SIGNS.into_iter().filter(|path| machine.exists(path));
        evidence.extend(signs.map(|path| format!("{path} exists")));
    }
    evidence
}

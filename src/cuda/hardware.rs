//! What the host shows of NVIDIA GPUs without the driver's help.

use crate::os::machine::{Machine, field};
use crate::os::pci::Function;

const NVIDIA: u32 = 0x10de;
const DISPLAY_CLASS: u32 = 0x03;
const SWITCH_CLASS: u32 = 0x06_8000;

const MODULE_GPUS: &str = "/proc/driver/nvidia/gpus";
pub(super) const WSL_LIBRARY: &str = "/usr/lib/wsl/lib/libcuda.so.1";

/// Signs of a GPU where the bus shows none: in a sandbox, on WSL, and on Jetson old and new.
/// `/dev/nvidiactl` is not among them, since a failing `cuInit` creates it.
const SIGNS: [&str; 5] =
    [MODULE_GPUS, "/dev/nvidia0", WSL_LIBRARY, "/dev/nvhost-gpu", "/dev/nvgpu"];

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

/// WSL and Jetson reach their GPUs through other drivers than the `nvidia` module.
pub(super) fn needs_no_module(machine: &Machine) -> bool {
    ["/dev/dxg", "/dev/nvhost-gpu", "/dev/nvgpu"].iter().any(|node| machine.exists(node))
}

pub(super) fn switches(machine: &Machine) -> usize {
    let functions = Function::of_vendor(machine, NVIDIA);
    functions.filter(|function| function.number("class") == Some(SWITCH_CLASS)).count()
}

/// A GPU as the kernel module describes it.
pub(super) struct ModuleGpu {
    pub(super) model: String,
    pub(super) uuid: Option<String>,
    /// Its number is the module's own, unrelated to the CUDA ordinal.
    pub(super) node: String,
}

pub(super) fn module_gpus(machine: &Machine) -> Vec<ModuleGpu> {
    let addresses = machine.list(MODULE_GPUS).unwrap_or_default();
    addresses.iter().filter_map(|address| describe(Function { machine, address })).collect()
}

pub(super) fn describe(Function { machine, address }: Function<'_>) -> Option<ModuleGpu> {
    let information = machine.read(format!("{MODULE_GPUS}/{address}/information"))?;
    let get = |key| information.lines().find_map(|line| field(line, key));
    Some(ModuleGpu {
        model: get("Model").unwrap_or_default().to_owned(),
        uuid: get("GPU UUID").map(str::to_owned),
        node: format!("/dev/nvidia{}", get("Device Minor")?.parse::<u32>().ok()?),
    })
}

/// The version of the loaded kernel module, such as `550.90.07`.
pub(super) fn module_version(machine: &Machine) -> Option<String> {
    let banner = machine.read("/proc/driver/nvidia/version")?;
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    let mut words = banner.lines().next()?.split_whitespace();
    words.find(|word| word.contains('.') && word.split('.').all(is_number)).map(str::to_owned)
}

//! Processes that keep a working GPU from this one: an exclusive-mode owner, or orphaned workers.

use crate::cuda::hardware;
use crate::cuda::holders::GpuSearch;
use crate::finding::Code;
use crate::holders::{Search, find_all};
use crate::os::machine::Machine;
use crate::{ByteSize, ComputeMode, Device, Finding, Hold, Holders, Occupancy, Severity};

pub(crate) fn of_devices(machine: &Machine, devices: &[Device]) -> Vec<Finding> {
    let searches: Vec<_> = devices.iter().map(Device::holder_search).collect();
    let gpus: Vec<_> = devices.iter().zip(find_all(machine, &searches)).collect();
    let any_open = gpus.iter().any(|(gpu, holders)| exclusive(gpu, holders).is_none());
    let severity = Severity::of_device_fault(any_open);
    let mut findings = Vec::new();
    for (gpu, holders) in &gpus {
        let exclusive = exclusive(gpu, holders).map(|finding| finding.with_severity(severity));
        let found = orphans(&gpu.id().to_string(), holders).into_iter().chain(exclusive);
        findings.extend(found.map(|finding| finding.with_device(gpu.id())));
    }
    findings
}

/// Without `cuInit` the GPUs have no ordinals, so these findings name them by their nodes.
pub(crate) fn of_nodes(machine: &Machine) -> Vec<Finding> {
    let gpus = hardware::module_gpus(machine);
    if gpus.is_empty() {
        return Vec::new();
    }
    let search = |gpu| Box::new(GpuSearch::of_node(machine, gpu)) as Box<dyn Search>;
    let searches: Vec<_> = gpus.iter().map(search).collect();
    let gpus = gpus.iter().zip(find_all(machine, &searches));
    gpus.filter_map(|(gpu, holders)| orphans(&gpu.node, &holders)).collect()
}

fn exclusive(gpu: &Device, holders: &Holders) -> Option<Finding> {
    const CODE: Code = Code::CudaExclusiveBusy;
    let id = gpu.id();
    let share = format!("`nvidia-smi -i {} -c DEFAULT` as root", gpu.uuid().unwrap_or("UUID"));
    match gpu.cuda()?.compute_mode() {
        ComputeMode::Prohibited => Some(
            Finding::error(CODE, format!("{id} admits no process"))
                .with_evidence(["its compute mode is prohibited".to_owned()])
                .with_remedy(format!("run {share}")),
        ),
        ComputeMode::ExclusiveProcess if holders.is_held_by_others() => {
            let counted = holders.counted();
            // This mode is how MPS is meant to run, and its server lets every client in.
            if counted.iter().any(|holder| holder.name().starts_with("nvidia-cuda-mps")) {
                return None;
            }
            let finding =
                holders.held_finding(CODE, &format!("{id} admits one process, and"), &counted);
            let remedy = format!("{}; to share the GPU, run {share}", finding.remedy()?);
            let mode = "its compute mode is exclusive-process".to_owned();
            Some(finding.with_evidence([mode]).with_remedy(remedy))
        }
        _ => None,
    }
}

fn orphans(gpu: &str, holders: &Holders) -> Option<Finding> {
    const CODE: Code = Code::CudaOrphanHolders;
    let used = ByteSize(holders.used_memory_bytes()?);
    let mut orphans = holders.counted();
    orphans.retain(|holder| holder.holds().contains(&Hold::Orphan));
    if orphans.is_empty() {
        // From a container, another container's healthy job looks the same, so this is info.
        let unseen = holders.held_finding(CODE, &format!("{used} on {gpu}"), &[]);
        return (holders.state() == Occupancy::Unknown)
            .then(|| unseen.with_severity(Severity::Info));
    }
    let pids: String = orphans.iter().map(|orphan| format!(" {}", orphan.pid())).collect();
    let finding = holders.held_finding(CODE, &format!("a dead job's memory on {gpu}"), &orphans);
    let remedy = format!("end the workers that the job left behind: `kill{pids}`");
    Some(finding.with_severity(Severity::Warning).with_remedy(remedy))
}

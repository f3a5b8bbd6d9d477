//! CUDA's part of a diagnosis: why the driver does not start, or who is in the way if it does.

use std::sync::Arc;

use super::{health, kernel_module};
use crate::cuda::hardware::{self, Described};
use crate::cuda::{GpuSearch, discovery};
use crate::os::machine::Machine;
use crate::system::holders::Search;
use crate::{ByteSize, ComputeMode, Device, Finding, Hold, Holders, Occupancy, Severity, Survey};

pub(crate) fn diagnose(machine: &Arc<Machine>) -> Vec<Finding> {
    let Survey { devices, mut findings } = discovery::survey(machine);
    if devices.is_empty() {
        return findings;
    }
    let searches: Vec<_> = devices.iter().map(Search::device).collect();
    let gpus: Vec<_> = devices.iter().zip(Search::run_all(machine, &searches)).collect();
    let any_open = gpus.iter().any(|(gpu, holders)| exclusive(gpu, holders).is_none());
    for (gpu, holders) in &gpus {
        let shut =
            exclusive(gpu, holders).map(|it| it.with_severity(Severity::of_device_fault(any_open)));
        let found = orphans(&gpu.id().to_string(), holders).into_iter().chain(shut);
        findings.extend(found.map(|finding| finding.with_device(gpu.id())));
    }
    // The driver offers GPUs, so whatever has the others does no harm.
    findings
        .extend(kernel_module::wrong_driver(machine).map(|it| it.with_severity(Severity::Info)));
    findings
}

pub(crate) fn diagnose_host(machine: &Arc<Machine>) -> Vec<Finding> {
    let mut findings = discovery::inspect(machine);
    if findings.iter().any(|finding| finding.severity() == Severity::Error) {
        return findings;
    }
    findings.extend(health::nvml_fault(machine));
    let gpus = hardware::described(machine);
    let search = |gpu: &Described| Search::Gpu(GpuSearch::of_node(machine, gpu));
    let searches: Vec<_> = gpus.iter().map(search).collect();
    if !searches.is_empty() {
        // Only a started driver numbers the GPUs, so these go by their nodes.
        let gpus = gpus.iter().zip(Search::run_all(machine, &searches));
        findings.extend(gpus.filter_map(|(gpu, holders)| orphans(&gpu.node, &holders)));
    }
    findings
}

fn exclusive(gpu: &Device, holders: &Holders) -> Option<Finding> {
    const CODE: &str = "cuda.exclusive-busy";
    let id = gpu.id();
    let share = format!("`nvidia-smi -i {} -c DEFAULT` as root", gpu.uuid().unwrap_or("UUID"));
    match gpu.cuda()?.compute_mode() {
        ComputeMode::Prohibited => Some(
            Finding::error(CODE, format!("{id} admits no process"))
                .with_evidence(["its compute mode is prohibited".to_owned()])
                .with_remedy(format!("run {share}")),
        ),
        ComputeMode::ExclusiveProcess if holders.shuts_us_out() => {
            let culprits = holders.culprits();
            // This mode is how MPS is meant to run, and its server lets every client in.
            if culprits.iter().any(|holder| holder.name().starts_with("nvidia-cuda-mps")) {
                return None;
            }
            let finding = holders.blame(CODE, &format!("{id} admits one process, and"), &culprits);
            let remedy = format!("{}; to share the GPU, run {share}", finding.remedy()?);
            let mode = "its compute mode is exclusive-process".to_owned();
            Some(finding.with_evidence([mode]).with_remedy(remedy))
        }
        _ => None,
    }
}

fn orphans(gpu: &str, holders: &Holders) -> Option<Finding> {
    const CODE: &str = "cuda.orphan-holders";
    let used = ByteSize(holders.used_memory_bytes()?);
    let mut orphans = holders.culprits();
    orphans.retain(|holder| holder.holds().contains(&Hold::Orphan));
    if orphans.is_empty() {
        // In a container, this is how a neighbour's healthy job looks.
        let unseen = holders.blame(CODE, &format!("{used} on {gpu}"), &[]);
        return (holders.state() == Occupancy::Unknown)
            .then(|| unseen.with_severity(Severity::Info));
    }
    let pids: String = orphans.iter().map(|orphan| format!(" {}", orphan.pid())).collect();
    let finding = holders.blame(CODE, &format!("a dead job's memory on {gpu}"), &orphans);
    let remedy = format!("end the workers that the job left behind: `kill{pids}`");
    Some(finding.with_severity(Severity::Warning).with_remedy(remedy))
}

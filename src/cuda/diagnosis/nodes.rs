//! Device nodes that are missing or cannot be opened.
//!
//! `cuInit` answers 100 to nearly all of these, so only the host can tell them apart. No node is
//! opened, since the first open of a GPU starts it.

use super::kernel_module;
use crate::Finding;
use crate::cuda::hardware;
use crate::finding::Code;
use crate::os::access::{self, Denial};
use crate::os::file::{self, Kind};
use crate::os::machine::Machine;

const CONTROL_NODE: &str = "/dev/nvidiactl";
const UVM_NODE: &str = "/dev/nvidia-uvm";

/// The set-uid helper through which the library makes nodes and loads `nvidia_uvm` on demand.
const HELPER: &str = "/usr/bin/nvidia-modprobe";

/// What is wrong with the nodes. Until `cuInit` has run, missing ones may yet be made.
pub(super) fn findings(machine: &Machine, after_init: bool) -> Vec<Finding> {
    let has_module = kernel_module::is_loaded(machine) || machine.exists("/dev/nvidia0");
    if !has_module || hardware::needs_no_module(machine) {
        return Vec::new();
    }
    let may_appear = !after_init && !machine.is_container() && machine.exists(HELPER);
    let denial = |node: &str| Some((node.to_owned(), access::denial(&machine.path(node))?));

    // A job is often allowed only some of the GPUs, so one that opens is enough.
    let gpus: Option<Vec<_>> = gpu_nodes(machine).iter().map(|node| denial(node)).collect();
    let mut denied: Vec<_> =
        denial(CONTROL_NODE).into_iter().chain(gpus.unwrap_or_default()).collect();
    let lacks_nodes = denied.iter().any(|(_, why)| *why == Denial::Missing);
    denied.extend(denial(UVM_NODE).filter(|(_, why)| *why != Denial::Missing));
    denied.retain(|(_, why)| *why != Denial::Missing || !may_appear);

    let kinds = [Denial::Missing, Denial::Blocked, Denial::Permission].into_iter();
    let mut findings: Vec<_> = kinds.filter_map(|kind| refused(machine, kind, &denied)).collect();
    if !lacks_nodes {
        findings.extend(no_uvm(machine, may_appear));
    }
    findings
}

/// How many GPUs the driver would number, if that is known. A container or a scheduler's job sees
/// them all on the bus, but the driver counts only those whose nodes open.
pub(super) fn accessible_gpus(machine: &Machine) -> Option<usize> {
    let denial = |node: &String| access::denial(&machine.path(node));
    let denials: Vec<_> = gpu_nodes(machine).iter().map(denial).collect();
    let open = denials.iter().filter(|denial| denial.is_none()).count();
    // On a host, the other nodes may yet be made.
    let is_confined = open > 0 && (machine.is_container() || open < denials.len());
    let count = if is_confined { open } else { hardware::on_bus(machine).count() };
    (count > 0).then_some(count)
}

/// Every `/dev/nvidiaN`, or the name of the first if there is none.
fn gpu_nodes(machine: &Machine) -> Vec<String> {
    let is_gpu =
        |name: &String| name.strip_prefix("nvidia").is_some_and(|n| n.parse::<u8>().is_ok());
    let names = machine.list("/dev").unwrap_or_default().into_iter().filter(is_gpu);
    let nodes: Vec<_> = names.map(|name| format!("/dev/{name}")).collect();
    if nodes.is_empty() { vec!["/dev/nvidia0".to_owned()] } else { nodes }
}

fn refused(machine: &Machine, kind: Denial, denied: &[(String, Denial)]) -> Option<Finding> {
    let nodes = || denied.iter().filter(|(_, why)| *why == kind).map(|(node, _)| node);
    let first = nodes().next()?;
    let (code, summary, remedy) = match kind {
        Denial::Missing if machine.is_container() && nodes().any(|node| node != CONTROL_NODE) => (
            Code::CudaNodeMissing,
            "this container was given no GPU".to_owned(),
            "start it with `--gpus all`, or ask for `nvidia.com/gpu` in the pod's limits",
        ),
        Denial::Missing => (
            Code::CudaNodeMissing,
            format!("the nvidia module is loaded, but there is no {first}"),
            "run `nvidia-smi` once as root, or install nvidia-modprobe, which makes the nodes",
        ),
        Denial::Blocked => (
            Code::CudaNodeBlocked,
            format!("a device cgroup blocks {first}"),
            "ask for a GPU when starting the job; if a running container lost its GPU, restart it",
        ),
        Denial::Permission => (
            Code::CudaNodePermission,
            format!("this user may not open {first}"),
            "join the node's group, and keep it in a rootless container; or give the nodes mode 0666",
        ),
    };
    let evidence = nodes().map(|node| kind.evidence(node, &machine.path(node)));
    Some(Finding::error(code, summary).with_evidence(evidence).with_remedy(remedy))
}

fn no_uvm(machine: &Machine, may_appear: bool) -> Option<Finding> {
    let registered = machine.read("/proc/devices").map(|table| {
        table.lines().find_map(|line| line.strip_suffix(" nvidia-uvm")?.trim().parse::<u32>().ok())
    });
    let node = file::status(&machine.path(UVM_NODE)).map(|status| status.kind);
    let evidence = match (registered, node) {
        _ if may_appear => return None,
        (Some(None), _) => "/proc/devices does not list nvidia-uvm".to_owned(),
        (_, Err(_)) => format!("{UVM_NODE} does not exist"),
        (Some(Some(major)), Ok(Kind::Character((stale, _)))) if stale != major => {
            format!("{UVM_NODE} has major number {stale}, but the module has {major}")
        }
        _ => return None,
    };
    let finding = Finding::error(Code::CudaUvmMissing, "the nvidia_uvm module cannot be reached")
        .with_evidence([evidence])
        .with_remedy(format!(
            "run `nvidia-modprobe -u -c 0` on the host, and pass {UVM_NODE} to any container"
        ));
    Some(finding)
}

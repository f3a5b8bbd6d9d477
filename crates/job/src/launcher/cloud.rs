//! Kubernetes, and GKE's TPU slices. Neither tells what else runs on this machine.

use super::{Launcher, Placement, host_of, is_loopback};
use crate::Result;
use crate::environment::{Environment, MAX_SIZE};

pub(super) fn tpu(env: &Environment) -> Result<Option<Placement>> {
    const WORKER: &str = "TPU_WORKER_ID";
    const SLICES: &str = "MEGASCALE_NUM_SLICES";
    let Some(worker) = env.number(WORKER)? else { return Ok(None) };
    let list = ["TPU_PROCESS_ADDRESSES", "TPU_WORKER_HOSTNAMES"].into_iter().find(|it| env.has(it));
    // With no list of hosts, the variable only configures libtpu.
    let Some(list) = list else { return Ok(None) };

    let addresses = env.text(list).unwrap_or_default();
    let hosts: Vec<_> = addresses.trim_end_matches(',').split(',').map(host_of).collect();
    if hosts.iter().any(String::is_empty) {
        return Err(env.invalid(list, "has an empty entry"));
    }
    let per_slice = u32::try_from(hosts.len()).unwrap_or(u32::MAX);
    if worker >= per_slice {
        return Err(env.invalid(WORKER, format!("must be below the {per_slice} hosts of {list}")));
    }
    let (slice, slices) = env.index_of("MEGASCALE_SLICE_ID", SLICES)?.unwrap_or((0, 1));
    let size = per_slice.checked_mul(slices).filter(|size| *size <= MAX_SIZE);
    let size = size.ok_or_else(|| env.invalid(SLICES, "makes too many ranks"))?;

    // Each slice has a list of its own, so the list describes only a job of one slice.
    let (hosts, leader) = match slices {
        1 => (hosts, addresses.split(',').next().map(str::to_owned)),
        _ => (Vec::new(), env.text("MEGASCALE_COORDINATOR_ADDRESS")),
    };
    let name_is_local = leader.as_ref().is_some_and(|leader| is_loopback(&host_of(leader)));
    let name = leader.map(|leader| format!("tpu.{leader}"));
    Ok(Some(Placement {
        hosts,
        name,
        name_is_local,
        ..Placement::new(Launcher::Tpu, (slice * per_slice + worker, size))
    }))
}

/// A pod is told its index, and neither the size nor the name of its Job.
pub(super) fn kubernetes(env: &Environment) -> Result<Option<Placement>> {
    let rank = env.number("JOB_COMPLETION_INDEX")?;
    Ok(rank.map(|_| Placement { launcher: Launcher::Kubernetes, rank, ..Placement::default() }))
}

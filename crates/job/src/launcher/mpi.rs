//! The launchers of Open MPI and MPICH.

use super::{Launcher, Placement, Service, local_place, slurm};
use crate::Result;
use crate::environment::Environment;

pub(super) fn open_mpi(env: &Environment) -> Result<Option<Placement>> {
    const RANK: &str = "OMPI_COMM_WORLD_RANK";
    let Some((rank, size)) = env.index_of(RANK, "OMPI_COMM_WORLD_SIZE")? else { return Ok(None) };
    env.agree("PMIX_RANK", RANK, rank)?;
    let (local_rank, local_size) = ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE");
    let namespace = env.text("PMIX_NAMESPACE");
    Ok(Some(Placement {
        local: local_place(env, local_rank, local_size, Some(size))?,
        service: namespace.is_some().then_some(Service::Pmix),
        name: namespace.map(|namespace| format!("openmpi.{namespace}")),
        ..Placement::new(Launcher::OpenMpi, (rank, size))
    }))
}

/// `srun --mpi=pmi2` sets `PMI_RANK` too, but not the local rank.
pub(super) fn hydra(env: &Environment) -> Result<Option<Placement>> {
    if !env.has("MPI_LOCALRANKID") {
        return Ok(None);
    }
    pmi(env)?.ok_or_else(|| env.missing("PMI_RANK", "MPI_LOCALRANKID")).map(Some)
}

/// Any other launcher that sets Hydra's PMI variables.
pub(super) fn plain_pmi(env: &Environment) -> Result<Option<Placement>> {
    if slurm::is_left_over(env, "PMI_JOBID") { Ok(None) } else { pmi(env) }
}

fn pmi(env: &Environment) -> Result<Option<Placement>> {
    let Some((rank, size)) = env.index_of("PMI_RANK", "PMI_SIZE")? else { return Ok(None) };
    Ok(Some(Placement {
        local: local_place(env, "MPI_LOCALRANKID", "MPI_LOCALNRANKS", Some(size))?,
        service: env.number("PMI_FD")?.map(|_| Service::Pmi),
        ..Placement::new(Launcher::Hydra, (rank, size))
    }))
}

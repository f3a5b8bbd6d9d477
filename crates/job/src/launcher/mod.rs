//! Detects the launcher and this process's rank, from the environment alone.
//!
//! Launchers nest, and a process inherits the variables of them all. They are asked innermost
//! first, and the first that answers gives every field, and the engine too.

mod cloud;
mod host_list;
mod mpi;
mod slurm;
mod tf_config;
mod torchrun;

use std::fmt;
use std::net::IpAddr;

use crate::Result;
use crate::environment::Environment;

pub(crate) const RANK: &str = "ACCEL_JOB_RANK";
pub(crate) const SIZE: &str = "ACCEL_JOB_SIZE";
pub(crate) const NAME: &str = "ACCEL_JOB_NAME";
const LOCAL_RANK: &str = "ACCEL_JOB_LOCAL_RANK";
const LOCAL_SIZE: &str = "ACCEL_JOB_LOCAL_SIZE";

/// What started this process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Launcher {
    /// Nothing that we know: the process is alone, or was told its rank explicitly.
    #[default]
    None,
    /// PyTorch's `torchrun`.
    Torchrun,
    /// Open MPI's `mpirun`, version 4 or 5.
    OpenMpi,
    /// The `mpiexec` of MPICH and its derivatives.
    Hydra,
    /// `srun`. A batch script or an interactive allocation is no step, and is `None`.
    Slurm,
    /// Whatever set `TF_CONFIG`.
    TfConfig,
    /// GKE, on a TPU slice.
    Tpu,
    /// A Kubernetes indexed Job.
    Kubernetes,
}

impl fmt::Display for Launcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::None => "none",
            Self::Torchrun => "torchrun",
            Self::OpenMpi => "openmpi",
            Self::Hydra => "hydra",
            Self::Slurm => "slurm",
            Self::TfConfig => "tf-config",
            Self::Tpu => "tpu",
            Self::Kubernetes => "kubernetes",
        })
    }
}

/// All that a launcher says of this process.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub(crate) launcher: Launcher,
    pub(crate) rank: Option<u32>,
    pub(crate) size: Option<u32>,
    /// The rank and the size on this machine.
    pub(crate) local: Option<(u32, u32)>,
    pub(crate) hosts: Vec<String>,
    /// The job's name, which differs from that of every other running job.
    pub(crate) name: Option<String>,
    /// The name is unique only on this machine, which has all of the job's ranks.
    pub(crate) name_is_local: bool,
    /// TensorFlow's name for the task, such as `/job:worker/replica:0/task:1`.
    pub(crate) tf_task: Option<String>,
    pub(crate) service: Option<Service>,
    pub(crate) binding: Binding,
    pub(crate) sharing: bool,
    /// A variable that suggests other ranks, though the detected job has only one.
    pub(crate) peer_hint: Option<&'static str>,
}

/// An engine that comes with the launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Pmix,
    Pmi,
}

/// Whether the launcher has divided the machine's GPUs among its ranks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Binding {
    #[default]
    Undivided,
    /// The launcher gave each rank its own GPUs, out of this many on the machine.
    PartOf(u32),
    /// The launcher gave each rank its own GPUs, if the process sees at most this many.
    UpTo(u32),
}

impl Placement {
    pub(crate) fn new(launcher: Launcher, (rank, size): (u32, u32)) -> Self {
        Self { launcher, rank: Some(rank), size: Some(size), ..Self::default() }
    }

    pub(crate) fn detect(env: &Environment) -> Result<Self> {
        let innermost_first = [
            explicit,
            torchrun::detect,
            mpi::open_mpi,
            mpi::hydra,
            slurm::detect,
            tf_config::detect,
            cloud::tpu,
            cloud::kubernetes,
            mpi::plain_pmi,
        ];
        let found = innermost_first.iter().find_map(|detect| detect(env).transpose());
        found.unwrap_or_else(|| alone(env))?.or_enclosing_job(env)?.with_overrides(env)
    }

    /// `TF_CONFIG` overrides a Slurm step of one task, and a Kubernetes Job a TPU of one host.
    fn or_enclosing_job(self, env: &Environment) -> Result<Self> {
        let wider = match (self.launcher, self.size) {
            (Launcher::Slurm, Some(1)) => tf_config::detect(env)?,
            (Launcher::Tpu, Some(1)) => cloud::kubernetes(env)?,
            _ => return Ok(self),
        };
        Ok(wider.unwrap_or_else(|| Self { peer_hint: peer_hint(env), ..self }))
    }

    /// Adds the explicit settings that go with any launcher.
    fn with_overrides(mut self, env: &Environment) -> Result<Self> {
        match self.size {
            Some(size) => env.agree(SIZE, "the launcher's size", size)?,
            None => self.size = env.count(SIZE)?,
        }
        if let Some(rank) = self.rank.filter(|&rank| self.size.is_some_and(|size| rank >= size)) {
            return Err(env.invalid(SIZE, format!("must be above this process's rank, {rank}")));
        }

        let local = match env.count(LOCAL_SIZE)? {
            Some(1) if !env.has(LOCAL_RANK) => Some((0, 1)),
            _ => local_place(env, LOCAL_RANK, LOCAL_SIZE, self.size)?,
        };
        if local.is_some() {
            (self.local, self.binding) = (local, Binding::Undivided);
        }
        self.with_options(env)
    }

    /// Adds the settings that hold even when the caller gives the rank.
    pub(crate) fn with_options(mut self, env: &Environment) -> Result<Self> {
        if let Some(name) = env.text(NAME) {
            (self.name, self.name_is_local) = (Some(name), false);
        }
        self.sharing |= env.flag("ACCEL_JOB_SHARE")?;
        Ok(self)
    }
}

fn explicit(env: &Environment) -> Result<Option<Placement>> {
    if !env.has(RANK) {
        return Ok(None);
    }
    Ok(env.index_of(RANK, SIZE)?.map(|world| Placement::new(Launcher::None, world)))
}

fn alone(env: &Environment) -> Result<Placement> {
    if env.count(SIZE)?.is_some_and(|size| size > 1) {
        return Err(env.missing(RANK, SIZE));
    }
    let has_server = env.has("PMIX_NAMESPACE") && !slurm::is_left_over(env, "PMIX_NAMESPACE");
    let peer_hint = peer_hint(env).or(has_server.then_some("PMIX_NAMESPACE"));
    Ok(Placement { local: Some((0, 1)), peer_hint, ..Placement::new(Launcher::None, (0, 1)) })
}

/// A variable that a job of one process would not have, or not with that value.
fn peer_hint(env: &Environment) -> Option<&'static str> {
    let when_alone = [
        ("WORLD_SIZE", "1"),
        ("SLURM_PROCID", "0"),
        ("TPU_WORKER_ID", "0"),
        ("MEGASCALE_NUM_SLICES", "1"),
    ];
    let differs =
        |(name, alone): &(&str, &str)| env.text(name).is_some_and(|value| value != *alone);
    when_alone.into_iter().find(differs).map(|(name, _)| name)
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// The rank and size on this machine, which cannot hold more than the whole job.
fn local_place(
    env: &Environment,
    rank: &'static str,
    size: &'static str,
    job_size: Option<u32>,
) -> Result<Option<(u32, u32)>> {
    let local = env.index_of(rank, size)?;
    match local.zip(job_size) {
        Some(((_, here), all)) if here > all => {
            Err(env.invalid(size, format!("is more than the job's size, {all}")))
        }
        _ => Ok(local),
    }
}

/// `host` of `host:port`, `[host]:port` or `host`.
fn host_of(address: &str) -> String {
    let address = address.trim();
    let with_port =
        address.rsplit_once(':').filter(|(host, _)| host.ends_with(']') || !host.contains(':'));
    with_port.map_or(address, |(host, _)| host).trim_matches(['[', ']']).to_owned()
}

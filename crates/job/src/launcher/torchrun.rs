//! PyTorch's elastic launcher.

use super::{Launcher, Placement, is_loopback, local_place};
use crate::Result;
use crate::environment::Environment;

const RUN_ID: &str = "TORCHELASTIC_RUN_ID";

pub(super) fn detect(env: &Environment) -> Result<Option<Placement>> {
    // Kubeflow sets `RANK` and `WORLD_SIZE` too, and counts pods with them.
    let has_all =
        ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"].iter().all(|it| env.has(it));
    if !has_all && !env.has(RUN_ID) {
        return Ok(None);
    }
    let world = env.index_of("RANK", "WORLD_SIZE")?.ok_or_else(|| env.missing("RANK", RUN_ID))?;

    // Most runs have the id `none`, and the restart count can differ between machines.
    let run = env.text(RUN_ID).unwrap_or_default();
    let master = env.text("MASTER_ADDR").zip(env.text("MASTER_PORT"));
    Ok(Some(Placement {
        local: local_place(env, "LOCAL_RANK", "LOCAL_WORLD_SIZE", Some(world.1))?,
        name_is_local: master.as_ref().is_some_and(|(address, _)| is_loopback(address)),
        name: master.map(|(address, port)| format!("torchrun.{run}.{address}:{port}")),
        ..Placement::new(Launcher::Torchrun, world)
    }))
}

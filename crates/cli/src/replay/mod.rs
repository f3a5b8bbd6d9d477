//! `devices replay`: runs a trace through a pool.

mod input;
mod player;
mod progress;
mod report;
mod stamp;

use std::path::PathBuf;

use accel_device::{ByteSize, DeviceId, DryRun, Pool, System};
use anyhow::ensure;

pub use report::Replay;

const DRY_RUN: &str = "dry-run";

#[derive(clap::Args)]
pub struct Args {
    /// A trace file, plain or gzipped, or - for standard input
    trace: PathBuf,

    /// Whose memory to use: cuda:N, host, or dry-run for addresses alone
    #[arg(long, value_name = "ID", default_value = DRY_RUN, value_parser = target)]
    device: Target,

    /// The most memory that the pool may hold, such as 16GiB
    #[arg(long, value_name = "SIZE")]
    limit: Option<ByteSize>,

    /// Stamp both ends of each block, and check them when it is freed
    #[arg(long)]
    verify: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    DryRun,
    Device(DeviceId),
}

fn target(text: &str) -> Result<Target, &'static str> {
    if text.eq_ignore_ascii_case(DRY_RUN) {
        return Ok(Target::DryRun);
    }
    text.parse().map(Target::Device).map_err(|_| "write cuda:N, host or dry-run")
}

pub fn run(system: &System, args: &Args) -> anyhow::Result<Replay> {
    ensure!(
        !(args.verify && args.device == Target::DryRun),
        "--verify writes to each block, but dry-run has no memory; add --device host or cuda:N"
    );
    // First, so that a typing error does not wait for a driver to start.
    let (name, trace) = input::read(&args.trace)?;

    let builder = args.limit.map(|ByteSize(bytes)| Pool::builder().limit(bytes));
    let (device, pool) = match args.device {
        Target::DryRun => {
            (DRY_RUN.to_owned(), builder.unwrap_or_else(Pool::builder).build(DryRun::new())?)
        }
        Target::Device(id) => {
            let device = system.device(&id.to_string())?;
            let pool = builder.map_or_else(|| device.pool(), |own| own.build_on(&device))?;
            (id.to_string(), pool)
        }
    };
    let outcome = player::play(&trace, &pool, args.verify);
    Replay::new(name, &trace, device, outcome?)
}

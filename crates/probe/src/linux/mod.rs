//! The command line.

#[macro_use]
mod driver;

mod codes;
mod costs;
mod holders;
mod machine;
mod orphan;
mod runner;
mod smi;

use std::fs;
use std::path::PathBuf;

use accel_device::sim::Sim;
use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use driver::Driver;
use runner::{Death, Probe};

/// Asks a CUDA driver what its documentation leaves open, and prints one answer on each line.
#[derive(Parser)]
#[command(name = "probe")]
struct Args {
    /// Ask the simulated driver
    #[arg(long)]
    simulated: bool,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// The kernel driver's files, its nodes, and every attribute of the first GPU
    Machine,
    /// The statuses of doubtful calls, in a form that can be compared between drivers
    Codes,
    /// The statuses of work on bad addresses, which makes the GPU fault
    Faults,
    /// What calls cost, and what an orphaned child keeps
    Costs,
    /// Check `devices list`, `holders` and `doctor` against nvidia-smi
    Holders {
        /// The `devices` command
        devices: PathBuf,
    },
    /// Write the simulated driver's library to a file
    WriteSimulator { path: PathBuf },
    /// The process of one probe, from one of its cases on.
    #[command(hide = true)]
    Run { probe: String, first_case: usize },
    /// Prints what `cuInit` says, and the UUIDs that it then shows.
    #[command(hide = true)]
    Visible,
    /// The process that `orphan::Family` controls.
    #[command(hide = true)]
    Hold,
}

const MACHINE: &[Probe] = &[machine::FILES, machine::ATTRIBUTES];
const COSTS: &[Probe] = &[costs::PROBE, orphan::PROBE];

pub fn main() -> Result<()> {
    let Args { simulated, task } = Args::parse();
    match task {
        Task::Machine => runner::run_all(MACHINE, Death::Failure, simulated),
        Task::Codes => runner::run_all(codes::PROBES, Death::Answer, simulated),
        Task::Faults => runner::run_all(codes::FAULTS, Death::Answer, simulated),
        Task::Costs => runner::run_all(COSTS, Death::Failure, simulated),
        Task::Holders { devices } => holders::check(&devices, simulated),
        Task::WriteSimulator { path } => {
            Ok(fs::copy(Sim::builder().build()?.library_path(), path).map(drop)?)
        }
        Task::Run { probe, first_case } => {
            let mut all = [MACHINE, codes::PROBES, codes::FAULTS, COSTS].into_iter().flatten();
            let probe = all.find(|it| it.name == probe).context("there is no such probe")?;
            probe.run_here(&Driver::load(simulated)?, first_case);
            Ok(())
        }
        Task::Visible => codes::start::print_visible(&Driver::load(simulated)?),
        Task::Hold => orphan::hold(Driver::load(simulated)?),
    }
}

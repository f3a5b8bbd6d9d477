//! The command line.

#[macro_use]
mod driver;

mod codes;
mod costs;
mod extra_functions;
mod holders;
mod machine;
mod nvml;
mod orphan;
mod runner;
mod smi;
mod warm;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use accel_device::sim::Sim;
use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use driver::Driver;
use runner::{OnCrash, Probe, Runner};

/// Asks a CUDA driver what its documentation leaves open, and prints one answer on each line.
#[derive(Parser)]
#[command(name = "probe")]
struct Args {
    /// Ask the simulated driver
    #[arg(long)]
    simulated: bool,
    /// The time that a task's probes share
    #[arg(long, global = true, default_value_t = 600)]
    seconds: u32,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// The kernel driver's files, its nodes, the first GPU's attributes and NVML's view of it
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
    /// Keep the driver initialised, with no context, until standard input closes
    Warm,
    /// Write the simulated driver's library to a file
    WriteSimulator { path: PathBuf },
    /// Runs one probe from `first_case` on, as a child process.
    #[command(hide = true)]
    Run { probe: String, first_case: usize },
    /// Prints what `cuInit` says, and the UUIDs that it then shows.
    #[command(hide = true)]
    Visible,
    /// The process that `orphan::Family` controls.
    #[command(hide = true)]
    Hold,
}

const MACHINE: &[Probe] = &[machine::FILES, machine::ATTRIBUTES, nvml::PROBE];
const COSTS: &[Probe] = &[costs::CALLS, orphan::PROBE, costs::LIVE_HANDLES];

pub fn main() -> Result<()> {
    let Args { simulated, seconds, task } = Args::parse();
    let deadline = Instant::now() + Duration::from_secs(seconds.into());
    let run_all = |probes, on_crash| Runner::new(on_crash, simulated).run_all(probes, deadline);
    match task {
        Task::Machine => run_all(MACHINE, OnCrash::Failure),
        Task::Codes => run_all(codes::PROBES, OnCrash::Answer),
        Task::Faults => run_all(codes::FAULTS, OnCrash::Answer),
        Task::Costs => run_all(COSTS, OnCrash::Failure),
        Task::Warm => warm::keep(&Driver::load(simulated)?),
        Task::Holders { devices } => holders::check(&devices, simulated),
        Task::WriteSimulator { path } => {
            Ok(fs::copy(Sim::builder().build()?.library_path(), path).map(drop)?)
        }
        Task::Run { probe, first_case } => {
            let mut all = [MACHINE, codes::PROBES, codes::FAULTS, COSTS].into_iter().flatten();
            let probe = all.find(|it| it.name == probe).context("there is no such probe")?;
            // The probe of files calls no driver, and matters most where the real one cannot load.
            let simulated = simulated || probe.name == machine::FILES.name;
            probe.run_here(Driver::load(simulated)?, first_case, deadline)
        }
        Task::Visible => codes::start::print_visible(&Driver::load(simulated)?),
        Task::Hold => orphan::hold(Driver::load(simulated)?),
    }
}

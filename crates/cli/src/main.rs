//! The `devices` command.

#![forbid(unsafe_code)]

mod duration;
mod holders;
mod list;
mod output;
mod replay;
mod wait;

use std::process::ExitCode;

use accel_device::System;
use clap::{Parser, Subcommand};

use crate::output::Report;

/// Lists this machine's accelerators, and runs allocation traces through a memory pool.
#[derive(Parser)]
#[command(name = "devices", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print one JSON object instead of text
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show every platform and device, and why any is absent or unusable
    List(list::Args),
    /// Show who holds each accelerator, or any path, and libtpu's lock
    Holders(holders::Args),
    /// Return once the devices are free
    Wait(wait::Args),
    /// Run a trace of allocations and frees through a memory pool
    Replay(replay::Args),
}

/// The command ran, and its answer is no.
const EXIT_NO: u8 = 1;
/// The command could not run. clap gives bad arguments the same code.
const EXIT_TROUBLE: u8 = 2;

fn main() -> ExitCode {
    let (message, code) = match run(Cli::parse()) {
        Ok(None) => return ExitCode::SUCCESS,
        Ok(Some(complaint)) => (complaint, EXIT_NO),
        Err(error) => (format!("{error:#}"), EXIT_TROUBLE),
    };
    output::complain(&message);
    code.into()
}

/// Prints the command's report, and returns its complaint if it has one.
fn run(cli: Cli) -> anyhow::Result<Option<String>> {
    let system = System::new();
    let report: &dyn Report = match cli.command {
        Command::List(args) => &list::run(&system, &args)?,
        Command::Holders(args) => &holders::run(&system, &args)?,
        Command::Wait(args) => &wait::run(&system, &args)?,
        Command::Replay(args) => &replay::run(&system, &args)?,
    };
    output::print(report, cli.json)?;
    Ok(report.complaint())
}

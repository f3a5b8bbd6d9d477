//! Maintenance tasks of the workspace, run as `cargo xtask TASK`.

#[cfg(feature = "bindgen")]
mod bindings;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

/// Maintenance tasks of the workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Regenerate sys/src/generated from include/ (needs libclang).
    Bindings {
        /// Write nothing, and fail if the checked-in files differ.
        #[arg(long)]
        check: bool,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = Shell::new()?;
    sh.change_dir(workspace_root());
    match task {
        Task::Bindings { check } => bindings(&sh, check),
    }
}

fn workspace_root() -> &'static Path {
    let manifest_dir = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest_dir.ancestors().nth(2).expect("xtask lives in crates/xtask")
}

#[cfg(feature = "bindgen")]
use bindings::run as bindings;

/// Runs the task in a build of xtask that has bindgen.
#[cfg(not(feature = "bindgen"))]
fn bindings(sh: &Shell, check: bool) -> Result<()> {
    let check = check.then_some("--check");
    xshell::cmd!(sh, "cargo run --quiet --package xtask --features bindgen -- bindings {check...}")
        .quiet()
        .run()?;
    Ok(())
}

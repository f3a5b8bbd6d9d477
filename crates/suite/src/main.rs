//! The runner behind a GPU bundle's `run.sh`. `docs/gpu-suite.md` is its manual.

use std::process::ExitCode;

#[cfg(target_os = "linux")]
mod linux;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let outcome = linux::main();
    #[cfg(not(target_os = "linux"))]
    let outcome = Err(anyhow::anyhow!("the GPU suite needs Linux"));

    outcome.unwrap_or_else(|error: anyhow::Error| {
        eprintln!("{error:#}");
        ExitCode::from(2)
    })
}

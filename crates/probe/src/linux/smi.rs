//! Queries of nvidia-smi, which reports NVML's view.

use std::io::ErrorKind;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// GKE installs nvidia-smi here, outside `PATH`.
const OFF_PATH: &str = "/usr/local/nvidia/bin/nvidia-smi";

/// The rows and cells of the answer to an option such as `--query-gpu=name,uuid`.
pub fn query(option: &str) -> Result<Vec<Vec<String>>> {
    let run = |path| Command::new(path).args([option, "--format=csv,noheader,nounits"]).output();
    let output = match run("nvidia-smi") {
        Err(why) if why.kind() == ErrorKind::NotFound => run(OFF_PATH),
        output => output,
    };
    let output = output.context("cannot run nvidia-smi")?;
    let text = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success(), "nvidia-smi ended with {}: {}", output.status, text.trim());
    Ok(text
        .lines()
        .map(|row| row.split(',').map(|cell| cell.trim().to_owned()).collect())
        .collect())
}

/// The pid and the MiB of each compute process.
pub fn processes() -> Result<Vec<Vec<String>>> {
    query("--query-compute-apps=pid,used_memory")
}

//! Runs a registry's client, and distinguishes an unavailable package from any other failure.
//!
//! pip, micromamba, apt and Cargo each use one exit status for both, so this matches their
//! messages.

use std::env;

use anyhow::{Result, bail, ensure};
use xshell::Cmd;

use crate::skip::Unavailable;

/// What a client says if the registry lacks a package, refuses it or cannot be reached.
const REFUSALS: &[&str] = &[
    // pip
    "Read timed out",
    "HTTP error 4",
    "HTTP error 5",
    "Max retries exceeded with url",
    "No matching distribution found",
    // micromamba
    "does not exist (perhaps a",
    "Unable to retrieve repodata",
    "Transfer finalized, status: 4",
    "Transfer finalized, status: 5",
    "Download error (",
    "Failed to download package from",
    // apt
    "E: Failed to fetch",
    "E: Unable to locate package",
    "has no installation candidate",
    "as it has no candidate",
    "E: Can't find a source to download",
    // Cargo
    "failed to get successful HTTP response",
    "failed to download from",
    "download of config.json failed",
    "in registry `crates-io`",
    "no matching package named",
    "failed to select a version for the requirement",
    "it has been yanked",
];

/// Messages for local faults and damaged files. A client may print a refusal's message as well.
const FAULTS: &[&str] = &[
    "No space left on device",
    "Disk quota exceeded",
    "Read-only file system",
    "Permission denied",
    "Failed writing",
    "Write error",
    "Hash Sum mismatch",
    "ssl module in Python is not available",
    "certificate verify failed",
    "Certificate verification failed",
    "SSL peer certificate",
    "error: could not compile",
    "error: failed to run custom build command",
];

/// Runs a client, and shows its output only if it fails. A refusal is [`Unavailable`].
pub fn ask(client: Cmd) -> Result<()> {
    let command_line = client.to_string();
    let output = client.env("LC_ALL", "C").quiet().ignore_status().output()?;
    if output.status.success() {
        return Ok(());
    }
    let said = [output.stdout, output.stderr].concat();
    let said = String::from_utf8_lossy(&said);
    // A client that a signal ended has not reported a refusal.
    match output.status.code().and_then(|_| refusal(&said)) {
        Some(line) => bail!(Unavailable(line.to_owned())),
        None => bail!("`{command_line}` failed ({}):\n{}", output.status, said.trim_end()),
    }
}

/// The last line that gives a refusal, unless the client also met a fault.
fn refusal(said: &str) -> Option<&str> {
    if FAULTS.iter().any(|fault| said.contains(fault)) {
        return None;
    }
    // Warnings are skipped, since they describe attempts that the client retried.
    let mut errors = said.lines().filter(|line| !line.to_lowercase().starts_with("warning"));
    let line = errors.rfind(|line| REFUSALS.iter().any(|sign| line.contains(sign)))?;
    Some(line.trim_start_matches(|c: char| !c.is_alphanumeric()).trim_end())
}

/// Returns [`Unavailable`] unless an optional program is on `PATH`.
pub fn require_program(name: &str) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_installed = env::split_paths(&path).any(|folder| folder.join(name).is_file());
    ensure!(is_installed, Unavailable(format!("{name} is not installed")));
    Ok(())
}

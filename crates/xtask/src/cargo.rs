//! Runs Cargo builds, and finds their outputs.

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Cmd, Shell, cmd};

/// An executable of the workspace.
pub struct Program {
    /// The name of its Cargo target.
    pub name: &'static str,
    /// The arguments that make `cargo build` build it.
    pub selection: &'static [&'static str],
}

pub const DEVICES: Program =
    Program { name: "devices", selection: &["--package=accel-device-cli", "--bin=devices"] };

impl Program {
    /// Builds the program under a Cargo profile, and returns its path.
    pub fn build(&self, sh: &Shell, profile: &str) -> Result<PathBuf> {
        Build::run(sh, profile, self.selection)?.executable(self.name)
    }
}

/// What one `cargo build` reported.
pub struct Build(String);

impl Build {
    pub fn run(sh: &Shell, profile: &str, selection: &[impl AsRef<OsStr>]) -> Result<Self> {
        let format = "--message-format=json-render-diagnostics";
        let build = cmd!(sh, "cargo build {format} --profile={profile} {selection...}");
        // These variables describe xtask itself. Passing them on would rerun build scripts that
        // watch them.
        let is_own =
            |name: &String| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        let own = env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_own);
        Ok(Self(own.fold(build, Cmd::env_remove).read()?))
    }

    pub fn executable(&self, name: &str) -> Result<PathBuf> {
        (self.messages_on(name))
            .find_map(|message| message["executable"].as_str().map(PathBuf::from))
            .with_context(|| format!("Cargo built no executable named {name}"))
    }

    pub fn shared_library(&self, name: &str) -> Result<PathBuf> {
        (self.messages_on(name))
            .filter(|message| message["target"]["kind"][0] == "cdylib")
            .find_map(|message| message["filenames"][0].as_str().map(PathBuf::from))
            .with_context(|| format!("Cargo built no shared library named {name}"))
    }

    fn messages_on(&self, target: &str) -> impl Iterator<Item = Value> {
        (self.0.lines())
            .filter_map(|line| serde_json::from_str::<Value>(line).ok())
            .filter(move |message| message["target"]["name"] == target)
    }
}

pub fn target_dir(sh: &Shell) -> Result<PathBuf> {
    let metadata = metadata(sh)?;
    let dir = metadata["target_directory"].as_str().context("Cargo named no target directory")?;
    Ok(dir.into())
}

/// The workspace's packages that are meant for a registry, as `cargo metadata` describes them.
pub fn published_packages(sh: &Shell) -> Result<Vec<Value>> {
    let mut packages: Vec<Value> = serde_json::from_value(metadata(sh)?["packages"].take())?;
    packages.retain(|package| package["publish"].is_null());
    Ok(packages)
}

fn metadata(sh: &Shell) -> Result<Value> {
    Ok(cmd!(sh, "cargo metadata --format-version=1 --no-deps").read()?.parse()?)
}

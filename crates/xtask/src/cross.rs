//! Type-checks what we publish for each target, with the oldest Rust that the manifest allows.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo;
use crate::fetch::Package;

const VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

/// No code depends on the processor, so aarch64 Linux covers x86-64 Linux too.
const TARGETS: &[&str] =
    &["aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc", "aarch64-apple-darwin"];

pub fn check(sh: &Shell) -> Result<()> {
    let target_dir = cargo::target_dir(sh)?;
    let rust = Package::Rust { version: VERSION, targets: TARGETS };
    let bin = rust.fetch(sh, &target_dir.join("vendor"))?.join("bin");
    let packages = cargo::published_packages(sh)?;
    let names: Vec<_> = packages.iter().filter_map(|package| package["name"].as_str()).collect();
    let null_cc = sh.current_dir().join("crates/xtask/scripts/null-cc.sh");

    cmd!(sh, "{bin}/cargo check --quiet --locked --all-features --keep-going")
        .args(names.iter().map(|name| format!("--package={name}")))
        .args(TARGETS.iter().map(|target| format!("--target={target}")))
        .env("CARGO_TARGET_DIR", target_dir.join("cross-check"))
        .env("CARGO_INCREMENTAL", "0")
        .env("RUSTC", bin.join("rustc"))
        .env("RUSTFLAGS", "-Dwarnings")
        .envs(["HOST_CC", "TARGET_CC"].map(|name| (name, &null_cc)))
        .quiet()
        .run()?;
    println!("Rust {VERSION} type-checks {} for {}", names.join(", "), TARGETS.join(", "));
    Ok(())
}

//! Runs the tests of holders, claims, the lock and diagnosis that need more than a compiler.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::cargo::{self, Program};
use crate::fetch::Package;

const TESTS: Program =
    Program { name: "holders", selection: &["--package=accel-device", "--test=holders"] };

const CLI_TESTS: Program =
    Program { name: "cli", selection: &["--package=accel-device-cli", "--test=cli"] };

/// The older one removes its lock file as it exits, and the newer one leaves it.
const LIBTPU: [Package; 2] = [Package::Pip("libtpu==0.0.17"), Package::Pip("libtpu==0.0.55")];
/// What libtpu would otherwise ask a metadata server.
const LIBTPU_VARIABLES: [(&str, &str); 3] = [
    ("TPU_SKIP_MDS_QUERY", "1"),
    ("TPU_ACCELERATOR_TYPE", "v4-8"),
    ("TPU_WORKER_HOSTNAMES", "localhost"),
];
const TPU_INFO: Package = Package::Pip("tpu-info==0.14.2");

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Part {
    /// Other users, device nodes, PID namespaces and a hung mount (uses sudo)
    Root,
    /// Real VFIO groups and CUSE accel nodes, under QEMU
    Guest,
    /// tpu-info on the same made-up host
    TpuInfo,
    /// Real libtpu against the lock guard
    Libtpu,
    /// What `list`, `holders` and `doctor` ask of the kernel, under strace
    SystemCalls,
}

pub fn run(sh: &Shell, parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    let (tests, target_dir) = (TESTS.build(sh, "dev")?, cargo::target_dir(sh)?);
    let mut failed = Vec::new();
    for part in parts {
        if let Err(error) = part.run(sh, &tests, &target_dir) {
            eprintln!("{error:#}");
            failed.push(part);
        }
    }
    ensure!(failed.is_empty(), "these parts failed: {failed:?}");
    Ok(())
}

impl Part {
    fn run(self, sh: &Shell, tests: &Path, target_dir: &Path) -> Result<()> {
        let cache = target_dir.join("vendor");
        // libtpu calls a cloud's metadata server, and tpu-info stops at a process it cannot read.
        let isolated = || {
            cmd!(sh, "sh crates/xtask/scripts/isolate.sh {target_dir}")
                .args(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"])
                .arg(tests)
        };
        let (command, filter) = match self {
            Self::Root if cmd!(sh, "id -u").read()? == "0" => (sh.cmd(tests), "root::"),
            Self::Root => (cmd!(sh, "sudo {tests}"), "root::"),
            Self::Guest => {
                (cmd!(sh, "bash crates/xtask/scripts/guest.sh {cache}/guest {tests}"), "guest::")
            }
            Self::TpuInfo => {
                (isolated().env("ACCEL_TPU_INFO", TPU_INFO.fetch(sh, &cache)?), "peers::tpu_info")
            }
            Self::SystemCalls => (sh.cmd(CLI_TESTS.build(sh, "dev")?), "system_calls::"),
            Self::Libtpu => {
                let fetch =
                    |package: Package| Ok(package.fetch(sh, &cache)?.join("libtpu/libtpu.so"));
                let libraries = LIBTPU.into_iter().map(fetch).collect::<Result<Vec<PathBuf>>>()?;
                let command = isolated().env("ACCEL_LIBTPU", env::join_paths(libraries)?);
                (command.envs(LIBTPU_VARIABLES), "peers::libtpu")
            }
        };
        Ok(command.args(["--ignored", "--test-threads=1", filter]).quiet().run()?)
    }
}

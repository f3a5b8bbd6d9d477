//! Runs the tests of holders, claims, the lock and diagnosis that need more than a compiler.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use xshell::{Cmd, Shell, cmd};

use crate::cargo::{self, Program};
use crate::fetch::Package;
use crate::registry::{ask, require_program};
use crate::skip::Report;

const TESTS: Program =
    Program { name: "holders", selection: &["--package=accel-device", "--test=holders"] };

const CLI_TESTS: Program =
    Program { name: "cli", selection: &["--package=accel-device-cli", "--test=cli"] };

/// The older one removes its lock file as it exits, and the newer one leaves it.
const LIBTPU: [(&str, Package); 2] = [
    ("older libtpu", Package::Pip("libtpu==0.0.17")),
    ("newer libtpu", Package::Pip("libtpu==0.0.55")),
];
/// Settings that libtpu would otherwise fetch from a metadata server.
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
    let target_dir = cargo::target_dir(sh)?;
    let checker = Checker {
        sh,
        tests: TESTS.build(sh, "dev")?,
        cache: target_dir.join("vendor"),
        target_dir,
    };
    let mut report = Report::new("tpu-check");
    for part in parts {
        match part {
            Part::Root => report.add("root", checker.root()),
            Part::Guest => report.add("guest", checker.guest()),
            Part::TpuInfo => report.add("tpu-info", checker.tpu_info()),
            Part::Libtpu => {
                for (name, package) in LIBTPU {
                    report.add(name, checker.libtpu(package));
                }
            }
            Part::SystemCalls => report.add("system-calls", checker.system_calls()),
        }
    }
    report.finish()
}

struct Checker<'a> {
    sh: &'a Shell,
    /// The program of `tests/holders`.
    tests: PathBuf,
    target_dir: PathBuf,
    cache: PathBuf,
}

impl Checker<'_> {
    fn root(&self) -> Result<String> {
        let Self { sh, tests, .. } = self;
        let sudo = (cmd!(sh, "id -u").read()? != "0").then_some("sudo");
        run_tests(cmd!(sh, "env {sudo...} {tests}"), "root::")
    }

    fn guest(&self) -> Result<String> {
        let Self { sh, tests, cache, .. } = self;
        let script = || cmd!(sh, "bash crates/xtask/scripts/guest.sh {cache}/guest");
        ask(script().arg("--fetch")).context("cannot fetch Debian's kernel and QEMU")?;
        run_tests(script().arg(tests), "guest::")
    }

    fn tpu_info(&self) -> Result<String> {
        let package = TPU_INFO.fetch(self.sh, &self.cache)?;
        run_tests(self.isolated().env("ACCEL_TPU_INFO", package), "peers::tpu_info")
    }

    fn libtpu(&self, package: Package) -> Result<String> {
        let library = package.fetch(self.sh, &self.cache)?.join("libtpu/libtpu.so");
        let tests = self.isolated().env("ACCEL_LIBTPU", library).envs(LIBTPU_VARIABLES);
        run_tests(tests, "peers::libtpu")
    }

    fn system_calls(&self) -> Result<String> {
        require_program("strace")?;
        run_tests(self.sh.cmd(CLI_TESTS.build(self.sh, "dev")?), "system_calls::")
    }

    /// Runs the tests in private namespaces, because libtpu calls a cloud's metadata server, and
    /// tpu-info stops at a process that it cannot read.
    fn isolated(&self) -> Cmd<'_> {
        let Self { sh, tests, target_dir, .. } = self;
        cmd!(sh, "sh crates/xtask/scripts/isolate.sh {target_dir}")
            .args(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"])
            .arg(tests)
    }
}

fn run_tests(tests: Cmd, filter: &str) -> Result<String> {
    tests.args(["--ignored", "--test-threads=1", filter]).quiet().run()?;
    Ok(format!("the tests that match `{filter}`"))
}

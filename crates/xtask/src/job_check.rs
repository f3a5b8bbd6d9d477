//! Runs the tests of `devices job` that need real launchers and a real etcd.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo::Program;
use crate::registry::ask;
use crate::skip;

const TESTS: Program =
    Program { name: "launchers", selection: &["--package=accel-device-cli", "--test=launchers"] };

/// A program that some of the tests run.
struct Tool {
    name: &'static str,
    packages: &'static [&'static str],
    /// A part of the name of each test that needs it.
    tests: &'static [&'static str],
}

const SLURM: &str = "Slurm";

#[rustfmt::skip]
const TOOLS: &[Tool] = &[
    Tool {
        name: SLURM,
        packages: &[
            "libpmix-dev", "munge", "slurm-client", "slurm-wlm-basic-plugins", "slurmctld", "slurmd",
        ],
        tests: &["slurm", "a_second_program", "every_rank", "batch_script", "from_a_step", "pmix"],
    },
    Tool {
        name: "Open MPI",
        packages: &["libpmix-dev", "openmpi-bin"],
        tests: &[
            "open_mpi", "frozen_launcher", "a_second_program", "only_an_exchange", "pmix_refuses",
            "exchange_twice",
        ],
    },
    Tool {
        name: "Hydra",
        packages: &["mpich"],
        tests: &[
            "hydra", "frozen_launcher", "a_second_program", "only_an_exchange", "exchange_twice",
        ],
    },
    Tool { name: "etcd", packages: &["etcd-client", "etcd-server"], tests: &["etcd"] },
    Tool { name: "OpenSSL", packages: &["openssl"], tests: &["tls"] },
    Tool { name: "strace", packages: &["strace"], tests: &["only_an_exchange"] },
];

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    let sudo = (cmd!(sh, "id -u").read()? != "0").then_some("sudo");
    let cluster = |variable: Option<&str>| {
        cmd!(sh, "env {sudo...} env {variable...} bash crates/xtask/scripts/cluster.sh").quiet()
    };
    let install = |check: &str, packages: &[&str]| {
        let outcome = ask(cluster(None).arg("--install").args(packages));
        skip::if_unavailable(check, outcome).map(|installed| installed.is_some())
    };

    if !install("job-check", &["iproute2"])? {
        return Ok(());
    }
    let mut missing = Vec::new();
    for tool in TOOLS {
        if !install(&format!("job-check, the tests with {}", tool.name), tool.packages)? {
            missing.push(tool);
        }
    }

    let with_slurm = missing.iter().all(|tool| tool.name != SLURM).then_some("WITH_SLURM=1");
    let skips = missing.iter().flat_map(|tool| tool.tests).map(|test| format!("--skip={test}"));
    let options = ["--ignored", "--test-threads=1", "--nocapture"];
    let tests = TESTS.build(sh, "dev")?;
    Ok(cluster(with_slurm).arg(tests).args(options).args(skips).args(filters).run()?)
}

//! Runs the tests of `devices job` that need real launchers and a real etcd.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::cargo::Program;

const TESTS: Program =
    Program { name: "launchers", selection: &["--package=accel-device-cli", "--test=launchers"] };

pub fn run(sh: &Shell, filters: &[String]) -> Result<()> {
    let tests = TESTS.build(sh, "dev")?;
    let sudo = (cmd!(sh, "id -u").read()? != "0").then_some("sudo");
    let in_cluster = |arguments: &[&str]| {
        cmd!(sh, "env {sudo...} bash crates/xtask/scripts/cluster.sh {arguments...}").quiet()
    };
    in_cluster(&["--install"]).run()?;
    let options = ["--ignored", "--test-threads=1", "--nocapture"];
    Ok(in_cluster(&[]).arg(tests).args(options).args(filters).run()?)
}

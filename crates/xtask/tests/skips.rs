//! A package that cannot be had skips its check, and any other failure fails it.
//!
//! The registries' clients are stand-in scripts on `PATH`, so nothing is fetched or installed.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use xshell::{Shell, cmd};

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

const PIP_REFUSAL: &str = "ERROR: No matching distribution found for it";
const CONDA_REFUSAL: &str = "it =1 * does not exist (perhaps a typo or a missing channel).";
const APT_REFUSAL: &str = "E: Failed to fetch it_1_amd64.deb  403  Forbidden";
const CARGO_REFUSAL: &str = "error: could not find `it` in registry `crates-io` with version `=1`";

/// A folder of stand-in programs, which come first on `PATH`.
struct Machine(TempDir);

/// The exit status, and both output streams.
#[derive(Debug)]
struct Ran(i32, String);

impl Machine {
    fn new() -> Self {
        let machine = Self(tempfile::tempdir().unwrap());
        machine.program("bin/pip3", "");
        // `ptx-check` asks git for its files.
        machine.program("bin/git", "echo a.ptx");
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `install` writes the file. If this process had it open while another test forked, executing
    /// it would fail with ETXTBSY.
    fn program(&self, name: &str, script: &str) {
        let (sh, path) = (Shell::new().unwrap(), self.path(name));
        let install = cmd!(sh, "install -D /dev/stdin {path}").quiet();
        install.stdin(format!("#!/bin/sh\n{script}\n")).run().unwrap();
    }

    fn run(&self, command: &mut Command) -> Ran {
        let path = format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap());
        command.env("PATH", path).env("CARGO_TARGET_DIR", self.path("target"));
        let output = command.env_remove("XTASK_SKIP_LOG").output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        Ran(output.status.code().unwrap(), text)
    }

    fn xtask(&self, arguments: &[&str]) -> Ran {
        self.run(Command::new(XTASK).args(arguments))
    }
}

fn fails_with(words: &str) -> String {
    format!("cat >&2 <<'END'\n{words}\nEND\nexit 1")
}

impl Ran {
    fn closing_list(&self) -> Vec<&str> {
        let list = self.1.split_once("These checks did not run").map_or("", |(_, list)| list);
        list.lines().skip(1).collect()
    }
}

#[test]
fn a_refused_package_skips_its_task_with_the_reason() {
    for (task, client, words) in [
        ("ptx-check", "bin/python3", PIP_REFUSAL),
        ("cross-check", "bin/micromamba", CONDA_REFUSAL),
    ] {
        let machine = Machine::new();
        machine.program(client, &fails_with(words));
        let ran = machine.xtask(&[task]);
        let [line] = ran.closing_list()[..] else { panic!("{ran:?}") };
        assert!(line.starts_with(&format!("SKIPPED  {task}: cannot fetch")), "{line}");
        assert!(line.ends_with(words), "{line}");
        assert_eq!((ran.0, ran.1.matches(line).count()), (0, 2), "{ran:?}");
    }
}

#[test]
fn a_broken_client_or_a_failing_check_fails_its_task() {
    let broken_ptxas = r#"while [ "$1" != --target ]; do shift; done
        install -D /bin/false "$2/nvidia/cuda_nvcc/bin/ptxas""#;
    for (pip, words) in
        [(&*fails_with("No module named pip"), "No module named pip"), (broken_ptxas, "ptxas")]
    {
        let machine = Machine::new();
        machine.program("bin/python3", pip);
        let ran = machine.xtask(&["ptx-check"]);
        assert!(ran.0 == 1 && ran.1.contains(words) && !ran.1.contains("SKIPPED"), "{ran:?}");
    }
}

#[test]
fn each_clients_refusal_is_told_from_its_other_failures() {
    let refusals = [
        PIP_REFUSAL,
        "ERROR: HTTP error 403 while getting it.whl",
        CONDA_REFUSAL,
        "critical libmamba Failed to download package from it.conda (status 403)",
        APT_REFUSAL,
        "E: Unable to locate package it",
        "E: Package 'it' has no installation candidate",
        CARGO_REFUSAL,
        "no matching package named `it` found",
        "failed to select a version for the requirement `it = \"=1\"`",
        "failed to get successful HTTP response from `it`, got 403",
    ];
    let faults = [
        "no such option: --bad",
        "ERROR: Could not install packages due to an OSError: [Errno 28] No space left on device",
        &format!("WARNING: the ssl module in Python is not available.\n{PIP_REFUSAL}"),
        "The following argument was not expected: --bad",
        "E: Failed to fetch it.deb  Error writing to file - write (28: No space left on device)",
        "E: Could not get lock /var/lib/dpkg/lock-frontend",
        "E: Sub-process /usr/bin/dpkg returned an error code (1)",
        "warning: failed to get successful HTTP response, retrying\nerror: linker `cc` not found",
    ];
    let machine = Machine::new();
    let obtain = |script: &str| machine.xtask(&["obtain", "lint", "--", "sh", "-c", script]);
    for words in refusals {
        let ran = obtain(&fails_with(words));
        assert_eq!((ran.0, ran.closing_list()), (77, vec![&*format!("SKIPPED  lint: {words}")]));
    }
    for words in faults {
        let ran = obtain(&fails_with(words));
        assert!(ran.0 == 1 && ran.1.ends_with(&format!("\n{words}\n")), "{ran:?}");
    }
    assert_eq!(obtain(&format!("echo '{PIP_REFUSAL}'; kill -KILL $$")).0, 1);
    assert_eq!(obtain(&format!("echo '{PIP_REFUSAL}'")).0, 0);
}

/// A machine on which Cargo builds nothing, and `bash` and `sh` only note their arguments.
fn machine_for_tasks() -> Machine {
    let machine = Machine::new();
    let target = machine.path("target").display().to_string();
    machine.program(
        "bin/cargo",
        &format!(
            r#"[ "$1" = metadata ] && exec echo '{{"target_directory": "{target}"}}'
            for name in holders launchers; do
                echo '{{"target": {{"name": "'$name'"}}, "executable": "/bin/true"}}'
            done"#
        ),
    );
    machine.program("bin/sudo", r#"exec "$@""#);
    machine.program("bin/sh", r#"echo "ran $*""#);
    machine.program("bin/bash", r#"echo "ran $*, slurm=$WITH_SLURM""#);
    machine
}

#[test]
fn a_refused_part_is_not_counted_as_passed_and_spares_the_others() {
    let machine = machine_for_tasks();
    let pip = r#"case $* in *libtpu*) ;; *) while [ "$1" != --target ]; do shift; done
        exec mkdir "$2" ;; esac"#;
    machine.program("bin/python3", &format!("{pip}\n{}", fails_with(PIP_REFUSAL)));
    let ran = machine.xtask(&["tpu-check", "libtpu", "tpu-info"]);
    assert!(ran.1.contains("tpu-check: 1 passed, 0 failed, 2 skipped"), "{ran:?}");
    assert_eq!((ran.0, ran.closing_list().len()), (0, 2), "{ran:?}");

    // A test that fails with a refusal's message still counts as failed.
    machine.program("bin/sh", &fails_with(PIP_REFUSAL));
    let ran = machine.xtask(&["tpu-check", "libtpu", "tpu-info"]);
    assert!(ran.1.contains("tpu-check: 0 passed, 1 failed, 2 skipped"), "{ran:?}");
    assert_eq!((ran.0, ran.closing_list().len()), (1, 2), "{ran:?}");
}

#[test]
fn a_refused_launcher_skips_only_its_tests() {
    let machine = machine_for_tasks();
    let note = r#"case $* in *mpich*) ;; *) exec echo "ran $*, slurm=$WITH_SLURM" ;; esac"#;
    machine.program("bin/bash", &format!("{note}\n{}", fails_with(APT_REFUSAL)));
    let ran = machine.xtask(&["job-check"]);
    let skip = format!("SKIPPED  job-check, the tests with Hydra: {APT_REFUSAL}");
    assert_eq!((ran.0, ran.closing_list()), (0, vec![&*skip]));
    assert!(ran.1.contains("--skip=hydra") && ran.1.contains("slurm=1"), "{ran:?}");
    assert!(!ran.1.contains("--skip=etcd") && !ran.1.contains("--skip=open_mpi"), "{ran:?}");
}

/// Runs a copy of `.ci/run` with every program replaced by a no-op, except those in `changes`.
fn ci_run(changes: &[(&str, &str)]) -> Ran {
    let machine = Machine::new();
    let script = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../.ci/run")).unwrap();
    fs::create_dir(machine.path(".ci")).unwrap();
    fs::write(machine.path(".ci/run"), script).unwrap();
    for name in ["git", "apt-get", "dpkg-query", "python3", "micromamba", "shellcheck", "build"] {
        machine.program(&format!("bin/{name}"), "");
    }
    machine.program("bin/sudo", r#"exec "$@""#);
    machine.program("target/tmp/gpu-bundle/run.sh", "echo the suite ran");
    let cargo = format!(r#"[ "$2" = obtain ] && shift && exec '{XTASK}' "$@"; exec build "$@""#);
    machine.program("bin/cargo", &cargo);
    for (name, script) in changes {
        machine.program(&format!("bin/{name}"), script);
    }
    machine.run(Command::new("bash").arg(machine.path(".ci/run")))
}

#[test]
fn ci_lists_its_skips_at_the_end_even_after_a_failure() {
    let apt = format!("case $* in *valgrind*) ;; *) exit ;; esac\n{}", fails_with(APT_REFUSAL));
    let (pip, conda) = (fails_with(PIP_REFUSAL), fails_with(CONDA_REFUSAL));
    for (build, status) in [("", 0), (r#"[ "$2" != package-check ] || exit 3"#, 3)] {
        let ran = ci_run(&[
            ("apt-get", &apt),
            ("python3", &pip),
            ("micromamba", &conda),
            ("build", build),
        ]);
        assert!(ran.0 == status && ran.1.contains("the suite ran"), "{ran:?}");
        assert_eq!(
            ran.closing_list(),
            [
                format!("SKIPPED  ruff: {PIP_REFUSAL}"),
                format!("SKIPPED  mypy: {PIP_REFUSAL}"),
                format!("SKIPPED  memory_check: {APT_REFUSAL}"),
                format!("SKIPPED  the GPU suite with PyTorch: {CONDA_REFUSAL}"),
            ]
        );
    }
}

#[test]
fn ci_ends_at_an_install_that_fails_for_another_reason() {
    let (refusal, full) = (fails_with(PIP_REFUSAL), fails_with("No space left on device"));
    for client in ["apt-get", "python3", "micromamba"] {
        let ran = ci_run(&[("python3", &refusal), (client, &full)]);
        assert!(ran.0 == 1 && ran.1.contains("No space left"), "{ran:?}");
        assert!(!ran.1.contains("the suite ran"), "{ran:?}");
    }
}

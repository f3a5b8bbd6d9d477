//! Checks that the library crates and the Python module keep the API of the last release.
//!
//! The crates are read from rustdoc's JSON, by their public paths. The workspace's tests named
//! `released` pin the rest: the command, the C library and the trace format.

mod rustdoc;
mod signatures;
mod syntax;

use std::collections::BTreeSet;
use std::fs;
use std::iter::zip;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Shell, cmd};

use crate::cargo;
use crate::fetch::Package;
use crate::registry::require_program;
use crate::skip::Report;
use rustdoc::{Crate, list, text};
use signatures::Signatures;
use syntax::Names;

/// The commit of the last release.
const RELEASE: &str = "a16b618942c4307416f6b8fad23a13826979b16a";

const SEMVER_CHECKS: Package = Package::Program("cargo-semver-checks@0.51.0");

const PYTHON_MODULE: &str = "crates/capi/python/accel_torch.py";

/// A crate as its users build it.
struct Library {
    package: &'static str,
    feature: Option<&'static str>,
}

const LIBRARIES: &[Library] = &[
    Library { package: "accel-device", feature: None },
    Library { package: "accel-device", feature: Some("sim") },
    Library { package: "accel-device-sys", feature: None },
    Library { package: "accel-device-cudarc", feature: None },
    Library { package: "accel-device-job", feature: None },
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// The crates' features, and the types of their functions, fields and constants
    Signatures,
    /// The lints of cargo-semver-checks, which is compiled on first use
    Semver,
    /// The names and parameters of the Python module
    Python,
}

pub fn check(sh: &Shell, parts: &[Part]) -> Result<()> {
    let parts = if parts.is_empty() { Part::value_variants() } else { parts };
    let target_dir = cargo::target_dir(sh)?;
    let work_dir = sh.create_dir(target_dir.join("release-check"))?;
    let released_tree = unpack(sh, RELEASE, &work_dir)?;

    let mut report = Report::new("release-check");
    if parts.contains(&Part::Python) {
        report.add("Python", compare_python(sh, &released_tree));
    }
    if parts == [Part::Python] {
        return report.finish();
    }

    let document_all = |tree: &Path, side| -> Result<Vec<PathBuf>> {
        LIBRARIES.iter().map(|library| library.document(sh, tree, &work_dir, side)).collect()
    };
    let released = document_all(&released_tree, "released")?;
    let current = document_all(&sh.current_dir(), "current")?;

    if parts.contains(&Part::Signatures) {
        report.add("features", compare_features(sh, &released_tree));
        let (released, names) = signatures(&released, &Names::new())?;
        let (current, _) = signatures(&current, &names)?;
        for (library, (released, current)) in zip(LIBRARIES, zip(released, current)) {
            report.add(&library.name(), released.are_kept_by(&current));
        }
    }
    if parts.contains(&Part::Semver) {
        match SEMVER_CHECKS.fetch(sh, &target_dir.join("vendor")) {
            Ok(tool) => {
                for (library, (released, current)) in zip(LIBRARIES, zip(&released, &current)) {
                    report.add(&library.name(), lint(sh, &tool, released, current));
                }
            }
            Err(error) => report.add("cargo-semver-checks", Err(error)),
        }
    }
    report.finish()
}

/// Reads one version's crates together, since each names types of the others.
fn signatures(files: &[PathBuf], released: &Names) -> Result<(Vec<Signatures>, Names)> {
    let crates = files.iter().map(|file| Crate::read(file)).collect::<Result<Vec<_>>>()?;
    let names = signatures::names(&crates, released);
    Ok((crates.iter().map(|krate| Signatures::of(krate, &names)).collect(), names))
}

fn compare_python(sh: &Shell, released_tree: &Path) -> Result<String> {
    require_program("python3")?;
    let script = "crates/xtask/scripts/python_api.py";
    // The script's examples are its own tests.
    cmd!(sh, "python3 -B -m doctest {script}").quiet().run()?;
    cmd!(sh, "python3 -B {script} {released_tree}/{PYTHON_MODULE} {PYTHON_MODULE}")
        .quiet()
        .run()?;
    Ok(format!("{PYTHON_MODULE} keeps its names and parameters"))
}

fn compare_features(sh: &Shell, released_tree: &Path) -> Result<String> {
    let released = features(sh, released_tree)?;
    let lost = &released - &features(sh, &sh.current_dir())?;
    ensure!(lost.is_empty(), "these features are gone: {lost:?}");
    Ok(format!("{} kept", released.len()))
}

/// Lists each published feature, with a second entry if it is on by default.
fn features(sh: &Shell, tree: &Path) -> Result<BTreeSet<String>> {
    let _inside = sh.push_dir(tree);
    let mut all = BTreeSet::new();
    for package in cargo::published_packages(sh)? {
        let (name, features) = (text(&package["name"]), &package["features"]);
        let declared = features.as_object().context("Cargo listed no features")?.keys();
        all.extend(declared.map(|feature| format!("{name}/{feature}")));
        let defaults = list(&features["default"]).iter().map(text);
        all.extend(defaults.map(|feature| format!("{name}/{feature} by default")));
    }
    Ok(all)
}

/// Copies the files of `commit` into a folder of `work_dir`.
fn unpack(sh: &Shell, commit: &str, work_dir: &Path) -> Result<PathBuf> {
    let has_commit = cmd!(sh, "git cat-file -e {commit}").ignore_stderr().read().is_ok();
    ensure!(
        has_commit,
        "this clone lacks the released commit {commit}. \
         If it is shallow, run `git fetch --unshallow`"
    );
    let tree = sh.create_dir(work_dir.join(commit))?;
    let archive = cmd!(sh, "git archive {commit}").output()?.stdout;
    cmd!(sh, "tar -x -C {tree}").stdin(archive).quiet().run()?;
    Ok(tree)
}

impl Library {
    fn name(&self) -> String {
        match self.feature {
            Some(feature) => format!("{}+{feature}", self.package),
            None => self.package.to_owned(),
        }
    }

    /// Writes rustdoc's JSON for this library in the workspace `tree`, and returns its path.
    fn document(&self, sh: &Shell, tree: &Path, work_dir: &Path, side: &str) -> Result<PathBuf> {
        let Self { package, feature } = self;
        let feature = feature.map(|feature| format!("--features={feature}"));
        // Each tree has its own target folder, or Cargo would confuse their crates.
        let target_dir = work_dir.join(side);
        let _inside = sh.push_dir(tree);
        cmd!(sh, "cargo doc --quiet --locked --lib --no-deps --package {package} {feature...}")
            .env("CARGO_TARGET_DIR", &target_dir)
            .env("CARGO_PROFILE_DEV_OPT_LEVEL", "0")
            .env("CARGO_INCREMENTAL", "0")
            .env("RUSTC_BOOTSTRAP", "1")
            .env("RUSTDOCFLAGS", rustdoc::FLAGS.join(" "))
            .quiet()
            .run()
            .with_context(|| format!("cannot document the {side} {}", self.name()))?;
        let json = target_dir.join(format!("{}.json", self.name()));
        // Moving the file makes Cargo regenerate it, so the next feature set cannot reuse it.
        fs::rename(target_dir.join(format!("doc/{}.json", package.replace('-', "_"))), &json)?;
        Ok(json)
    }
}

fn lint(sh: &Shell, tool: &Path, released: &Path, current: &Path) -> Result<String> {
    // The release type is fixed as minor, so that any break fails whatever the versions are.
    let output = cmd!(sh, "{tool}/bin/cargo-semver-checks semver-checks --release-type=minor")
        .args([Path::new("--baseline-rustdoc"), released, Path::new("--current-rustdoc"), current])
        .arg("--color=never")
        .ignore_status()
        .output()?;
    let said = String::from_utf8([output.stderr, output.stdout].concat())?;
    ensure!(output.status.success(), "cargo-semver-checks says:\n{said}");
    let tally =
        said.lines().find_map(|line| line.trim().strip_prefix("Checked ")?.split_once("] "));
    Ok(format!("cargo-semver-checks: {}", tally.context("cargo-semver-checks ran no lint")?.1))
}

#[test]
fn a_clone_without_the_release_is_told_how_to_get_it() {
    let sh = Shell::new().unwrap();
    let folder = sh.create_temp_dir().unwrap();
    sh.change_dir(folder.path());
    let error = unpack(&sh, RELEASE, folder.path()).unwrap_err().to_string();
    assert!(error.contains(RELEASE) && error.contains("git fetch --unshallow"), "{error}");
}
